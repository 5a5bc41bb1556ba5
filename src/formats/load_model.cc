#include "formats/load_model.h"

#include <array>

#include "formats/engine_file/engine_file.h"
#include "formats/onnx/load_onnx.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb {
namespace {

using namespace std::string_view_literals;

/// A kind of file that people pass by mistake, known by the bytes at some offset.
struct Lookalike {
  size_t offset;
  std::string_view signature;
  std::string_view advice;
};

constexpr std::string_view kWebPage =
    "is a web page, saved in place of the model. Download the raw file instead";
constexpr std::string_view kPicture = "is a picture. The model comes first; data follows --input";

constexpr std::array<Lookalike, 14> kLookalikes = {{
    {0, "version https://git-lfs",
     "is a Git LFS pointer, not the model itself. Fetch the model with `git lfs pull`"},
    {0, "/annex/objects/", "is a git-annex pointer. Fetch the model with `git annex get`"},
    {0, "<!doctype html", kWebPage},
    {0, "<html", kWebPage},
    {0, "pk\x03\x04",
     "is a zip archive. Unpack it; or, if it is a PyTorch or Keras model, export it to ONNX"},
    {0, "\x1f\x8b", "is compressed with gzip. Unpack it first"},
    {0, "\x80\x02", "is a Python pickle, probably from PyTorch. Export it with torch.onnx.export"},
    {0, "\x89hdf", "is an HDF5 file, probably from Keras. Export it to ONNX"},
    {4, "tfl3", "is a TensorFlow Lite model. Convert it to ONNX, for example with tf2onnx"},
    {0, "gguf", "is a GGUF file. Export the original model to ONNX"},
    {8, "{\"", "holds safetensors weights, but no graph. Export the model to ONNX"},
    {0, "\x93numpy", "is a NumPy array. The model comes first; data follows --input"},
    {0, "\x89png", kPicture},
    {0, "\xff\xd8\xff", kPicture},
}};

/// What to tell the user about a file that did not parse.
std::string_view advice_for(const std::string& path) {
  constexpr size_t kSniffedBytes = 256;
  const MappedFile file(path);
  if (file.text().empty()) {
    return "is empty. Export or download the model again";
  }
  const std::string start = lowercase(file.text().substr(0, kSniffedBytes));
  const size_t first = std::min(start.find_first_not_of(" \t\r\n"), start.size());
  for (const Lookalike& kind : kLookalikes) {
    const size_t offset = kind.offset == 0 ? first : std::min(kind.offset, start.size());
    if (std::string_view(start).substr(offset).starts_with(kind.signature)) {
      return kind.advice;
    }
  }
  if (lowercase(path).ends_with(".plumb")) {
    return "is not an engine file, or its start is damaged. Copy or build it again";
  }
  // Every exporter begins with field 1, the IR version.
  if (start.starts_with("\x08"sv)) {
    return "begins like an ONNX model, but is cut short or damaged, or nests subgraphs more than "
           "30 deep. Export or download it again";
  }
  return "is not an ONNX model. Export the network to ONNX, and pass that file";
}

}  // namespace

Model load_model(const std::string& path, const LoadOptions& options) {
  if (!options.weights.empty()) {
    fail(ErrorKind::Usage, "--weights goes with a Caffe .prototxt, and {} is not one", path);
  }
  if (const auto file = std::make_shared<const MappedFile>(path); is_engine_file(file->bytes())) {
    return within(path, [&] { return read_engine_file(file->bytes(), file); });
  }
  std::optional<Model> model = load_onnx(path);
  if (!model) {
    fail(ErrorKind::Malformed, "{} {}", path, advice_for(path));
  }
  return std::move(*model);
}

}  // namespace plumb
