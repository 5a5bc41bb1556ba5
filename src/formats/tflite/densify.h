#pragma once

#include <span>

#include "formats/tflite/schema_generated.h"
#include "tensor/tensor.h"

namespace plumb::tflite {

/// A sparse tensor with its zeros put back. `stored` holds the other elements.
Tensor densify(const wire::Sparsity& sparsity, std::span<const std::byte> stored, DType dtype,
               const Shape& shape);

}  // namespace plumb::tflite
