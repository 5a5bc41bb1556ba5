#pragma once

#include "buffers/scaling.h"

namespace plumb::buffers {

/// What became of a tensor on its way into a buffer.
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

/// The buffer with all of it undone, in float32 and the target's shape. What lies beyond the
/// buffer's end is NaN.
Tensor restore(const Target& target, const Explanation& explanation);

/// How many of the target's elements lie beyond the buffer's end.
int64_t missing_count(const Target& target, const Explanation& explanation);

/// Whether the buffer has the size of the tensor in the type that the program meant. A narrower
/// type then leaves a tail, and a wider one is cut off, through no further mistake.
bool is_sized_for_other_type(const Target& target, const Elements& elements);

bool is_padded(const Target& target, const Explanation& explanation);

}  // namespace plumb::buffers
