#pragma once

// Each file of this folder lists its own operators.

#include "ops/registry.h"

namespace plumb {

void add_summary_ops(OpList& list);
void add_pointwise_ops(OpList& list);
void add_cast_ops(OpList& list);
void add_reduce_ops(OpList& list);
void add_ranking_ops(OpList& list);
void add_cumulative_ops(OpList& list);

}  // namespace plumb
