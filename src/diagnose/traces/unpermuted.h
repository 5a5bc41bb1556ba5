#pragma once

#include <map>

#include "diagnose/traces/values.h"

namespace plumb::traces {

/// TIDL drops the Permute after a detection head, and flattens and joins the head as it is. This
/// works out where each element of such a tensor belongs.
class UnpermutedOrders {
 public:
  UnpermutedOrders(const Graph& graph, const Values& values, const OpRunner& runner);

  /// A tensor as it would be had no Transpose before it run. Absent if none leads to it through
  /// reshaping and joining alone.
  Tensor without_permutes(ValueId id, const Tensor& values) const;

  /// The reverse.
  Tensor with_permutes(ValueId id, const Tensor& unpermuted) const;

 private:
  void follow(const Node& node, const Values& values, const OpRunner& runner);

  /// For each position of the unpermuted tensor, the position that its element should have.
  std::map<ValueId, std::vector<int32_t>> orders_;
};

}  // namespace plumb::traces
