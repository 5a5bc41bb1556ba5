#pragma once

#include <map>

#include "align/interpreter.h"

namespace plumb {

/// A runtime may skip the Transpose after a detection head, and flatten and join the head as it is.
/// This works out where each element of such a tensor belongs.
class SkippedTransposes {
 public:
  SkippedTransposes(const Graph& graph, const TensorValues& values, const OpRunner& runner);

  /// A tensor as it would be had no Transpose before it run. Absent if none leads to it through
  /// reshaping and joining alone.
  Tensor untransposed(ValueId id, const Tensor& values) const;

  /// The reverse.
  Tensor transposed(ValueId id, const Tensor& unpermuted) const;

 private:
  void follow(const Node& node, const TensorValues& values, const OpRunner& runner);

  /// For each position of the unpermuted tensor, the position that its element should have.
  std::map<ValueId, std::vector<int32_t>> orders_;
};

}  // namespace plumb
