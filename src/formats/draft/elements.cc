#include "formats/draft/elements.h"

namespace plumb {

Tensor copy_elements(std::span<const std::byte> bytes, DType dtype, const Shape& shape) {
  Tensor values = Tensor::uninitialized(dtype == DType::Bool ? DType::UInt8 : dtype, shape);
  std::copy_n(bytes.begin(), values.byte_size(), values.mutable_data());
  return values.converted(dtype);
}

Tensor unpack_nibbles(std::span<const std::byte> bytes, DType dtype, const Shape& shape) {
  Tensor levels = Tensor::uninitialized(dtype, shape);
  for (size_t i = 0; i < levels.byte_size(); ++i) {
    const int nibble = std::to_integer<int>(bytes[i / 2] >> (i % 2 * 4)) & 15;
    const bool is_negative = dtype == DType::Int8 && nibble >= 8;
    levels.mutable_data()[i] = static_cast<std::byte>(is_negative ? nibble + 240 : nibble);
  }
  return levels;
}

}  // namespace plumb
