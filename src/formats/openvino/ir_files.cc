#include "formats/openvino/ir_files.h"

#include <filesystem>

#include "formats/text_file.h"
#include "support/error.h"
#include "support/parse_number.h"
#include "support/text.h"

namespace plumb::openvino {
namespace {

/// Whether a file with this start is an IR's XML.
bool is_ir(std::string_view bytes) {
  constexpr size_t kSniffedBytes = 4096;
  const std::string start = decode_start(bytes.substr(0, kSniffedBytes));
  return trimmed(start).starts_with('<') && start.find("<net ") != std::string::npos;
}

void require_known_version(pugi::xml_node net) {
  const int version = net.attribute("version").as_int();
  if (version != 10 && version != 11) {
    fail(ErrorKind::Unsupported,
         "it is an OpenVINO IR of version '{}', and plumb reads versions 10 and 11. Convert the "
         "original model with OpenVINO 2020 or later",
         net.attribute("version").value());
  }
}

}  // namespace

std::unique_ptr<IrFiles> IrFiles::open(const std::string& path, const std::string& weights) {
  const MappedFile text(path);
  if (!is_ir(text.text())) {
    return nullptr;
  }
  auto files = std::make_unique<IrFiles>();
  within(path, [&] {
    const pugi::xml_parse_result parsed =
        files->document_.load_buffer(text.text().data(), text.text().size());
    if (!parsed) {
      fail(ErrorKind::Malformed,
           "it begins like an OpenVINO IR, but is cut short or damaged at byte {} ({}). Convert or "
           "download it again",
           parsed.offset, lowercase(parsed.description()));
    }
    require_known_version(files->root());
  });
  files->weights_path_ =
      weights.empty() ? std::filesystem::path(path).replace_extension(".bin").string() : weights;
  return files;
}

std::span<const std::byte> IrFiles::bytes_of(pugi::xml_node data) const {
  if (!weights_) {
    within(
        "the weights of an IR are in the .bin of the same name, or the one that <<weights>> names",
        [&] { weights_.emplace(weights_path_); });
  }
  const auto offset = parse_number<uint64_t>(data.attribute("offset").value());
  const auto size = parse_number<uint64_t>(data.attribute("size").value());
  if (!offset || !size) {
    fail(ErrorKind::Malformed, "it needs an 'offset' and a 'size', which are whole numbers");
  }
  const std::span<const std::byte> all = weights_->bytes();
  if (*offset > all.size() || *size > all.size() - *offset) {
    fail(ErrorKind::Malformed,
         "its {} bytes begin at {}, but {} has only {}. That file is cut short, or another model's",
         *size, *offset, weights_path_, all.size());
  }
  return all.subspan(*offset, *size);
}

}  // namespace plumb::openvino
