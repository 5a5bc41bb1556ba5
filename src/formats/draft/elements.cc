#include "formats/draft/elements.h"
#include "tensor/low_bit_tensors.h"

namespace plumb {

Tensor copy_elements(std::span<const std::byte> bytes, DType dtype, const Shape& shape) {
  if (is_4_bit(dtype)) {
    return unpack_nibbles(bytes, dtype, shape);
  }
  Tensor values = Tensor::uninitialized(dtype == DType::Bool ? DType::UInt8 : dtype, shape);
  std::copy_n(bytes.begin(), values.byte_size(), values.mutable_data());
  return values.converted(dtype);
}

}  // namespace plumb
