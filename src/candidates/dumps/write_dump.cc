#include "candidates/dumps/write_dump.h"

#include <algorithm>
#include <set>

#include "candidates/dumps/tidl_traces.h"
#include "candidates/dumps/trtexec_files.h"
#include "data/npy.h"
#include "data/paths.h"
#include "data/polygraphy.h"
#include "support/error.h"
#include "support/files.h"

namespace plumb {
namespace {

constexpr size_t kLongestName = 200;  // file systems allow 255 bytes
constexpr size_t kMostTidlTraces = 10'000;

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.byte_size()};
}

class FolderWriter {
 public:
  FolderWriter(std::string folder, FileGuard& guard) : folder_(std::move(folder)), guard_(guard) {
    make_folder(folder_);
  }

  void write(const std::string& name, std::string_view head, std::string_view body = {}) {
    const std::string path = join_path(folder_, name);
    guard_.will_write(path, "<<trace>>");
    AtomicFile file(path);
    file.write(head);
    file.write(body);
    file.commit();
    written_.insert(name);
  }

  std::vector<std::string> other_files() const {
    std::vector<std::string> names = list_folder(folder_);
    std::erase_if(names, [&](const std::string& name) { return written_.contains(name); });
    return names;
  }

 private:
  std::string folder_;
  FileGuard& guard_;
  std::set<std::string> written_;
};

void write_arrays(FolderWriter& writer, const NamedTensors& tensors) {
  const size_t digits = std::max<size_t>(4, std::to_string(tensors.size()).size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const NpyParts parts = npy_parts(tensors[i].tensor);
    const std::string name = trtexec_file_name(tensors[i].name).substr(0, kLongestName);
    writer.write(fmt::format("{:0{}}_{}.npy", i, digits, name), parts.preamble,
                 bytes_of(parts.elements));
  }
}

void write_tidl(FolderWriter& writer, const NamedTensors& tensors) {
  if (tensors.size() > kMostTidlTraces) {
    fail(ErrorKind::Limit, "TIDL's names have room for {} traces, and there are {}",
         kMostTidlTraces, tensors.size());
  }
  std::string layer_info;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor floats = tensors[i].tensor.converted(DType::Float32);
    writer.write(tidl_trace_name(static_cast<int64_t>(i), floats.shape(), /*is_float=*/true),
                 bytes_of(floats));
    std::string name = tensors[i].name;
    std::replace_if(
        name.begin(), name.end(), [](unsigned char c) { return c < ' '; }, '_');
    layer_info += fmt::format("{0} {0} {1} \n", i, name);
  }
  writer.write("layer_info.txt", layer_info);
}

}  // namespace

std::vector<std::string> write_dump(const std::string& folder, const std::string& sample,
                                    const NamedTensors& tensors, DumpFormat format,
                                    FileGuard& guard) {
  if (format == DumpFormat::Polygraphy) {
    FolderWriter(folder, guard).write(sample + ".json", polygraphy_outputs("plumb", tensors));
    return {};
  }
  FolderWriter writer(join_path(folder, sample), guard);
  if (format == DumpFormat::Tidl) {
    write_tidl(writer, tensors);
  } else {
    write_arrays(writer, tensors);
  }
  return writer.other_files();
}

}  // namespace plumb
