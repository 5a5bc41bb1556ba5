#include "candidates/dumps/write_dump.h"

#include <fmt/core.h>

#include <algorithm>

#include "candidates/dumps/dump.h"
#include "data/npy.h"
#include "data/paths.h"
#include "support/files.h"

namespace plumb {

DumpWriter::DumpWriter(std::string folder, FileGuard& guard)
    : folder_(std::move(folder)), guard_(guard) {
  make_folder(folder_);
}

void DumpWriter::write(const std::string& name, std::string_view text, const Tensor& elements) {
  const std::string path = join_path(folder_, name);
  guard_.will_write(path, "<<trace>>");
  AtomicFile file(path);
  file.write(text);
  if (elements) {
    file.write({reinterpret_cast<const char*>(elements.data()), elements.byte_size()});
  }
  file.commit();
  written_.insert(name);
}

std::vector<std::string> DumpWriter::stale_files() const {
  std::vector<std::string> names = list_folder(folder_);
  std::erase_if(names, [&](const std::string& name) { return written_.contains(name); });
  return names;
}

std::vector<std::string> write_npy_dump(const std::string& folder, const std::string& sample,
                                        const NamedTensors& tensors, FileGuard& guard) {
  constexpr size_t kLongestName = 200;  // file systems allow 255 bytes
  DumpWriter writer(join_path(folder, sample), guard);
  const size_t digits = std::max<size_t>(4, std::to_string(tensors.size()).size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const NpyParts parts = npy_parts(tensors[i].tensor);
    const std::string name = file_safe_name(tensors[i].name).substr(0, kLongestName);
    writer.write(fmt::format("{:0{}}_{}.npy", i, digits, name), parts.preamble, parts.elements);
  }
  return writer.stale_files();
}

}  // namespace plumb
