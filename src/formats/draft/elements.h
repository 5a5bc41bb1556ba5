#pragma once

// Tensors from a file's bytes, which need not be aligned. The caller has checked that there are
// enough.

#include <span>

#include "tensor/tensor.h"

namespace plumb {

/// A bool is a byte, which is true unless it is 0. 4-bit integers are two to a byte.
Tensor copy_elements(std::span<const std::byte> bytes, DType dtype, const Shape& shape);

}  // namespace plumb
