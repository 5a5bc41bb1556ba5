#include "quantize/saved/array_archive.h"

namespace plumb {

void ArchiveWriter::put_texts(std::string name, const std::vector<std::string>& texts) {
  std::vector<uint8_t> bytes;
  for (const std::string& text : texts) {
    std::copy_if(text.begin(), text.end(), std::back_inserter(bytes),
                 [](char c) { return c != 0; });
    bytes.push_back(0);
  }
  put(std::move(name), bytes);
}

ArchiveReader::ArchiveReader(const std::string& path, const Limits& limits)
    : reader_(path, limits) {
  for (size_t i = 0; i < reader_.keys().size(); ++i) {
    places_.emplace(reader_.keys()[i], i);
  }
}

Tensor ArchiveReader::array(const std::string& name, DType type, std::optional<size_t> size) const {
  if (!has(name)) {
    fail(ErrorKind::Malformed, "it has no array '{}'", name);
  }
  Tensor found = reader_.read(places_.at(name));
  const auto count = static_cast<size_t>(found.size());
  if (found.dtype() != type || count != size.value_or(count)) {
    fail(ErrorKind::Malformed, "its array '{}' has {} numbers of {}; expected {} of {}", name,
         count, name_of(found.dtype()), size.value_or(count), name_of(type));
  }
  return found;
}

std::vector<std::string> ArchiveReader::texts(const std::string& name) const {
  std::vector<std::string> texts(1);
  for (const uint8_t byte : get<uint8_t>(name)) {
    if (byte == 0) {
      texts.emplace_back();
    } else {
      texts.back().push_back(static_cast<char>(byte));
    }
  }
  texts.pop_back();
  return texts;
}

}  // namespace plumb
