#pragma once

// What a quantized model costs: its size, and the work that it does in wider formats.

#include <cstdint>
#include <string>
#include <vector>

#include "candidates/workspace.h"
#include "diagnose/check_result.h"
#include "quantize/plan.h"

namespace plumb {

/// The bytes of a typed graph's constants, biases and scales among them. Floats that are only ever
/// quantized count as the integers that a runtime keeps of them.
int64_t weight_bytes_of(const Graph& graph);

/// The layers that have more bits than the plan's scheme gives.
WideShare wide_share_of(const IntegerPlan& plan, Workspace& workspace);

/// The same for a variant of `first` that has no plan: the layers with float weights, those that
/// no longer read integers as they do in `first`, and those named in `known`.
WideShare wide_share_of(const Graph& variant, const Graph& first,
                        const std::vector<std::string>& known, Workspace& workspace);

}  // namespace plumb
