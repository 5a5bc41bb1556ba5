#pragma once

#include "buffers/scaling.h"

namespace plumb::buffers {

/// The element type, layout and scaling that turn the expected tensor into the actual buffer.
struct Explanation {
  Elements elements;
  Arrangement arrangement;
  Scaling scaling;
};

/// The tensor that a buffer should have held.
struct Target {
  explicit Target(const Tensor& tensor);

  DType dtype;
  Tensor values;  ///< In float32.
  Frame frame;
};

/// Undoes the explanation's conversions, giving float32 in the target's shape. Elements that lie
/// beyond the buffer's end are NaN.
Tensor restore(const Target& target, const Explanation& explanation);

/// How many of the target's elements lie beyond the buffer's end.
int64_t missing_count(const Target& target, const Explanation& explanation);

/// Whether the buffer is exactly as large as the tensor would be in the declared type, or else the
/// expected one. If so, a narrower type leaves a tail and a wider one is cut off, and neither
/// counts as a separate mistake.
bool is_sized_for_other_type(const Target& target, const Elements& elements);

bool is_padded(const Target& target, const Explanation& explanation);

}  // namespace plumb::buffers
