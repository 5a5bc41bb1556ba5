#pragma once

// What can be known of one operator's results before the run.

#include <vector>

#include "graph/op.h"

namespace plumb {

/// The results of a plain or composite operator, with their elements if they are few and can be
/// known. Empty if their shapes depend on unknown elements. Fails if the inputs do not fit.
/// `limits` hold for the constants that an expansion makes up.
std::vector<Operand> infer_results(const OpPtr& op, std::vector<Operand> inputs,
                                   int64_t* macs = nullptr, const Limits& limits = {});

/// Whether an input is absent, or has elements that are known and few enough to compute on.
bool is_small_and_known(const Operand& operand);

/// For counts of multiply-accumulates, which are never negative.
int64_t saturating_sum(int64_t a, int64_t b);

}  // namespace plumb
