#pragma once

#include <memory>

#include "kernels/weight_product.h"
#include "tensor/dtype.h"

namespace plumb {

/// A matrix of float32, float16 or bfloat16, as it lies in the model. One of the strides is 1.
struct FloatMatrix {
  DType dtype = DType::Float32;
  Extent depth;
  Extent columns;
  bool flushes_subnormals = false;  ///< Of float16, as half arithmetic does.
};

std::shared_ptr<const WeightReader> read_in_place(const FloatMatrix& matrix);

}  // namespace plumb
