#pragma once

#include <functional>
#include <vector>

#include "engine/lowering.h"
#include "ops/nn/matmul.h"

namespace plumb {

/// Whether a backend wants one step for an attention whose first product has these sizes.
using AttentionRule = std::function<bool(const MatMulSizes& scores)>;

/// Finds each MatMul whose result goes, row by row and to no other reader, through a Softmax and
/// any pointwise steps into the left side of another. The groups on the way become the `earlier`
/// ones of the second product.
std::vector<Group> join_attention(const Lowering& lowering, std::vector<Group> groups,
                                  const std::vector<bool>& is_kept, const AttentionRule& suits);

/// Heads that were split from the queries' features are merged again afterwards. With the result in
/// the order of the queries, that costs nothing.
AxisOrder attention_result_order(const View& queries, size_t rank);

}  // namespace plumb
