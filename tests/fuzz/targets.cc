#include "fuzz/targets.h"

#include <array>
#include <filesystem>
#include <fstream>

#include "fuzz/wire.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::fuzz {
namespace {

struct Reader {
  std::string_view name;
  void (*read)(const InputFiles&);
  bool holds_paths = false;
};

// The model formats differ only in their seeds, as `load_model` goes by content.
constexpr std::array kReaders = {
    Reader{"onnx", read_model},
    Reader{"caffe", read_model},
    Reader{"tensorflow", read_model},
    Reader{"tflite", read_model},
    Reader{"openvino", read_model},
    Reader{"engine", read_engine},
    Reader{"arrays", read_arrays},
    Reader{"bmp", read_bmp},
    Reader{"lists", read_list, true},
    Reader{"labels", read_label_file},
    Reader{"tidl", read_config, true},
    Reader{"dumps", read_dump},
    Reader{"calibration", read_calibration},
};

bool is_plain_name(const std::string& name) {
  return !name.empty() && name.size() < 200 && name.front() != '.' &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
}

/// Whether a path in the text could lead out of its folder, to files that are not the fuzzer's.
bool may_lead_outside(const std::string& content) {
  char last = ' ';
  for (const char letter : content) {
    const bool is_slash = letter == '/' || letter == '\\';
    if ((is_slash && (last < 'a' || last > 'z')) || (letter == '.' && last == '.')) {
      return true;
    }
    last = letter == '\0' ? last : letter;  // It may be UTF-16.
  }
  return false;
}

InputFiles unpack(std::string_view input, const std::string& folder) {
  const WireFields fields = parse_wire(input).value_or(WireFields());
  InputFiles files;
  for (size_t i = 0; i + 1 < fields.size(); i += 2) {
    if (const std::string& name = fields[i].bytes; is_plain_name(name)) {
      files.push_back({name, fields[i + 1].bytes, fmt::format("{}/{}", folder, name)});
    }
  }
  return files;
}

}  // namespace

Limits small_limits() {
  return {.tensor_bytes = 128 << 10, .memory_bytes = 8 << 20, .iterations = 20};
}

Target::Target(std::string_view name) {
  std::vector<std::string> names;
  for (const Reader& reader : kReaders) {
    names.emplace_back(reader.name);
    if (reader.name == name) {
      read_ = reader.read;
      holds_paths_ = reader.holds_paths;
      return;
    }
  }
  fail(ErrorKind::Usage, "there is no target '{}'; there are {}", name, join(names, ", "));
}

bool Target::run(std::string_view input) const {
  const std::string folder = scratch_.path() + "/files";
  const InputFiles files = unpack(input, folder);
  const auto leads_outside = [](const InputFile& file) { return may_lead_outside(file.content); };
  if (files.empty() || (holds_paths_ && leads_outside(files.front()))) {
    return false;
  }
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  // Backwards, so that a namesake does not replace the file that was examined.
  for (auto file = files.rbegin(); file != files.rend(); ++file) {
    std::ofstream(file->path, std::ios::binary) << file->content;
  }
  try {
    read_(files);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace plumb::fuzz
