#include "tensor/low_bit_tensors.h"

namespace plumb {

Tensor packed(const Tensor& tensor) {
  if (!is_4_bit(tensor.dtype())) {
    return tensor;
  }
  Tensor pairs(DType::UInt8, {static_cast<int64_t>(packed_size(tensor.dtype(), tensor.size()))});
  const std::byte* from = tensor.data();
  std::byte* to = pairs.mutable_data();
  for (int64_t i = 0; i < tensor.size(); ++i) {
    to[i / 2] |= (from[i] & std::byte{15}) << (i % 2 * 4);
  }
  return pairs;
}

Tensor unpack_nibbles(std::span<const std::byte> bytes, DType dtype, const Shape& shape) {
  Tensor levels = Tensor::uninitialized(dtype, shape);
  const int sign = dtype == DType::Int4 ? 8 : 0;
  const std::span<std::byte> to(levels.mutable_data(), levels.byte_size());
  for (size_t i = 0; i < to.size(); ++i) {
    const int nibble = std::to_integer<int>(bytes[i / 2] >> (i % 2 * 4)) & 15;
    to[i] = static_cast<std::byte>((nibble ^ sign) - sign);
  }
  return levels;
}

}  // namespace plumb
