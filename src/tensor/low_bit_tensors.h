#pragma once

// What tensors of 4-bit integers and 8-bit floats need beyond other tensors.

#include <cstddef>
#include <cstdint>
#include <span>

#include "tensor/tensor.h"

namespace plumb {

/// The bytes that such a tensor takes in a file.
inline size_t packed_size(DType dtype, int64_t count) {
  const auto elements = static_cast<size_t>(count);
  return is_4_bit(dtype) ? (elements + 1) / 2 : elements * size_of(dtype);
}

/// A tensor whose bytes are what a file holds: 4-bit integers two to a byte, with the first in its
/// lower half. A tensor of another type comes back as it is.
Tensor packed(const Tensor& tensor);

/// The reverse, for a 4-bit type. The caller has checked that there are enough bytes.
Tensor unpack_nibbles(std::span<const std::byte> bytes, DType dtype, const Shape& shape);

/// The narrowest type of ordinary arithmetic that holds every value of a low-bit type. Another type
/// comes back as it is.
constexpr DType widened_type(DType type) {
  if (is_4_bit(type)) {
    return type == DType::Int4 ? DType::Int8 : DType::UInt8;
  }
  return is_float8(type) ? DType::Float32 : type;
}

/// As `convert_elements`, but what is too large for an 8-bit float becomes infinity or NaN.
void convert_without_saturation(const Tensor& from, Tensor& to);

}  // namespace plumb
