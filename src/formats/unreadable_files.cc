#include "formats/unreadable_files.h"

#include <unistd.h>

#include <array>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kWebPage =
    "is a web page, saved in place of the model. Download the raw file instead";
constexpr std::string_view kPicture = "is a picture. The model comes first; data follows <<input>>";
constexpr std::string_view kSavedModel =
    "is a TensorFlow SavedModel, which keeps its weights apart from its graph. Freeze it with "
    "convert_variables_to_constants_v2 and pass that .pb; or convert it: python -m tf2onnx.convert "
    "--saved-model FOLDER --output model.onnx";
constexpr std::string_view kCheckpoint =
    "belongs to a TensorFlow checkpoint, which keeps its weights apart from its graph. Freeze it "
    "with TensorFlow's freeze_graph tool, and pass the .pb that it writes";
constexpr std::string_view kKeras =
    "is a Keras model. Export it to ONNX, with model.export(PATH, format=\"onnx\") or tf2onnx";
constexpr std::string_view kEngine =
    "is a TensorRT engine, which only the TensorRT that built it can read. Pass the model that "
    "it was built from";
constexpr std::string_view kOpenVino =
    "holds the weights of an OpenVINO IR. Pass the .xml of the same name";

/// A kind of file that is known by the bytes at some offset, in lower case.
struct Lookalike {
  size_t offset;
  std::string_view signature;
  std::string_view advice;
};

constexpr auto kLookalikes = std::to_array<Lookalike>({
    {0, "version https://git-lfs",
     "is a Git LFS pointer, not the model itself. Fetch the model with `git lfs pull`"},
    {0, "/annex/objects/", "is a git-annex pointer. Fetch the model with `git annex get`"},
    {0, "<!doctype html", kWebPage},
    {0, "<html", kWebPage},
    {30, "metadata.json", kKeras},  // The first member of its zip archive.
    {0, "pk\x03\x04",
     "is a zip archive. Unpack it; or, if it is a PyTorch or Keras model, export it to ONNX"},
    {0, "\x1f\x8b", "is compressed with gzip. Unpack it first"},
    {0, "\x80\x02", "is a Python pickle, probably from PyTorch. Export it with torch.onnx.export"},
    {0, "\x89hdf",
     "is an HDF5 file, probably from Keras. Load it there, and export it to ONNX with tf2onnx"},
    {0, "saved_model_schema_version", kSavedModel},
    {0, "model_checkpoint_path", kCheckpoint},
    {0, "ptrt", kEngine},
    {0, "ftrt", kEngine},
    {0, "gguf", "is a GGUF file. Export the original model to ONNX"},
    {8, "{\"", "holds safetensors weights, but no graph. Export the model to ONNX"},
    {0, "\x93numpy", "is a NumPy array. The model comes first; data follows <<input>>"},
    {0, "\x89png", kPicture},
    {0, "\xff\xd8\xff", kPicture},
});

/// A kind of file that has no signature, and is known by its name.
struct Namesake {
  std::string_view pattern;
  std::string_view advice;
};

constexpr auto kNamesakes = std::to_array<Namesake>({
    {"*.uff", "is a UFF model. Pass the frozen TensorFlow .pb that it was converted from"},
    {"*.plumb", "is not an engine file, or its start is damaged. Copy or build it again"},
    {"*.tflite", "is not a TFLite model, or its start is damaged. Convert or download it again"},
    {"*.keras", kKeras},
    {"*.ckpt", kCheckpoint},
    {"*.meta", kCheckpoint},
    {"*.index", kCheckpoint},
    {"*.data-*-of-*", kCheckpoint},
    {"*.engine", kEngine},
    {"*.plan", kEngine},
    {"*.trt", kEngine},
});

bool exists(const std::string& path) {
  return ::access(path.c_str(), F_OK) == 0;
}

std::string_view advice_by_signature(std::string_view start) {
  const size_t first = std::min(start.find_first_not_of(" \t\r\n"), start.size());
  for (const Lookalike& kind : kLookalikes) {
    const size_t offset = kind.offset == 0 ? first : std::min(kind.offset, start.size());
    if (start.substr(offset).starts_with(kind.signature)) {
      return kind.advice;
    }
  }
  return "";
}

std::string_view advice_by_name(const std::string& path) {
  const std::string name = lowercase(path);
  for (const Namesake& kind : kNamesakes) {
    if (glob_matches(kind.pattern, name)) {
      return kind.advice;
    }
  }
  return name.ends_with(".bin") && exists(path.substr(0, path.size() - 3) + "xml") ? kOpenVino : "";
}

/// Tells protobuf files apart by their first fields.
std::string_view advice_by_fields(const std::string& path, std::string_view start) {
  // Both a SavedModel and ONNX begin with a version, but no ONNX model in use has version 1.
  if (start.starts_with("\x08\x01\x12"sv)) {
    return kSavedModel;
  }
  if (start.starts_with('\x08')) {
    return "begins like an ONNX model, but is cut short or damaged, or nests subgraphs hundreds "
           "deep. Export or download it again";
  }
  if (start.starts_with('\x0a') && lowercase(path).ends_with(".pb")) {
    return "begins like a TensorFlow graph, but is cut short or damaged. Freeze or download it "
           "again";
  }
  return "is not an ONNX, TFLite, OpenVINO, Caffe or frozen TensorFlow model. Export the network "
         "to ONNX, and pass that file";
}

std::string_view advice_for(const std::string& path) {
  constexpr size_t kSniffedBytes = 256;
  const MappedFile file(path);
  if (file.text().empty()) {
    return "is empty. Export or download the model again";
  }
  const std::string start = lowercase(file.text().substr(0, kSniffedBytes));
  for (const std::string_view advice : {advice_by_signature(start), advice_by_name(path)}) {
    if (!advice.empty()) {
      return advice;
    }
  }
  return advice_by_fields(path, start);
}

}  // namespace

void refuse_unreadable_folder(const std::string& path) {
  if (exists(path + "/saved_model.pb") || exists(path + "/saved_model.pbtxt")) {
    fail(ErrorKind::Unsupported, "{} {}", path, kSavedModel);
  }
  if (exists(path + "/checkpoint") || (!exists(path) && exists(path + ".index"))) {
    fail(ErrorKind::Unsupported, "{} {}", path, kCheckpoint);
  }
}

void refuse_unreadable_file(const std::string& path) {
  fail(ErrorKind::Malformed, "{} {}", path, advice_for(path));
}

}  // namespace plumb
