#pragma once

#include <vector>

#include "engine/lower/lower.h"

namespace plumb {

/// Finds each MatMul whose result goes, row by row and to no other reader, through a Softmax and
/// any pointwise steps into the left side of another. The groups on the way become the `earlier`
/// ones of the second product.
std::vector<Group> join_attention(const Lowering& lowering, std::vector<Group> groups,
                                  const std::vector<bool>& is_kept);

}  // namespace plumb
