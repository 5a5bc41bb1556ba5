#pragma once

// Conversions between float32 and the narrow floats, by the rules of tensor/narrow_float.h.

#include <cstddef>

#include "tensor/dtype.h"

namespace plumb {

/// `round_to` over an array. `from` and `to` may be the same.
void round_floats(DType type, const float* from, float* to, size_t count);

/// To and from 16-bit storage. `type` is Float16 or BFloat16.
void narrow_floats(DType type, const float* from, void* to, size_t count);
void widen_floats(DType type, const void* from, float* to, size_t count);

}  // namespace plumb
