#include "fuzz/wire.h"

namespace plumb::fuzz {
namespace {

/// Text often parses as fields by chance, but seldom as fields with numbers that a schema has.
constexpr uint64_t kLargestNumber = 300;

std::optional<uint64_t> take_varint(std::string_view& bytes) {
  uint64_t number = 0;
  for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) {
      return number;
    }
  }
  return std::nullopt;
}

std::optional<uint64_t> take_length(WireType type, std::string_view& bytes) {
  switch (type) {
    case WireType::Fixed32:
      return 4;
    case WireType::Fixed64:
      return 8;
    case WireType::Bytes:
      return take_varint(bytes);
    default:
      return std::nullopt;
  }
}

std::optional<WireField> take_field(std::string_view& bytes) {
  const uint64_t tag = take_varint(bytes).value_or(0);
  WireField field{.number = tag >> 3U, .type = static_cast<WireType>(tag & 7U)};
  const bool is_varint = field.type == WireType::Varint;
  const std::optional<uint64_t> number =
      is_varint ? take_varint(bytes) : take_length(field.type, bytes);
  if (field.number == 0 || field.number > kLargestNumber || !number ||
      (!is_varint && *number > bytes.size())) {
    return std::nullopt;
  }
  if (is_varint) {
    field.integer = *number;
  } else {
    field.bytes = bytes.substr(0, *number);
    bytes.remove_prefix(*number);
  }
  return field;
}

}  // namespace

std::optional<WireFields> parse_wire(std::string_view bytes) {
  WireFields fields;
  while (!bytes.empty()) {
    std::optional<WireField> field = take_field(bytes);
    if (!field) {
      return std::nullopt;
    }
    fields.push_back(std::move(*field));
  }
  return fields;
}

void append_varint(std::string& bytes, uint64_t number) {
  for (; number >= 0x80; number >>= 7U) {
    bytes += static_cast<char>(number | 0x80U);
  }
  bytes += static_cast<char>(number);
}

std::string to_wire(const WireFields& fields) {
  std::string bytes;
  for (const WireField& field : fields) {
    append_varint(bytes, field.number << 3U | static_cast<uint64_t>(field.type));
    if (field.type == WireType::Varint || field.type == WireType::Bytes) {
      append_varint(bytes, field.type == WireType::Varint ? field.integer : field.bytes.size());
    }
    bytes += field.bytes;
  }
  return bytes;
}

}  // namespace plumb::fuzz
