#pragma once

// Protobuf's wire format without a schema. Most of what is fuzzed is in it, and so is the envelope
// that lets one input be several files.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plumb::fuzz {

enum class WireType : uint8_t { Varint = 0, Fixed64 = 1, Bytes = 2, Fixed32 = 5 };

struct WireField {
  uint64_t number = 0;
  WireType type = WireType::Bytes;
  uint64_t integer = 0;  ///< Of a Varint.
  std::string bytes;     ///< Of the others.
};

using WireFields = std::vector<WireField>;

/// Nothing, unless the bytes are whole fields.
std::optional<WireFields> parse_wire(std::string_view bytes);
std::string to_wire(const WireFields& fields);

void append_varint(std::string& bytes, uint64_t number);

}  // namespace plumb::fuzz
