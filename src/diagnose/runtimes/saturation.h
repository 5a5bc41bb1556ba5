#pragma once

#include <optional>

#include "diagnose/runtimes/variants.h"

namespace plumb {

/// What `saturating_variant` is called in a finding.
inline constexpr std::string_view kSaturationBehaviour =
    "add 8-bit products in pairs that saturate at 16 bits, as x86 kernels without VNNI do";

/// Whether the node is a layer that runtimes give to their int8 kernels, whose sums can saturate.
bool may_saturate(const Node& node);

/// For a dense Conv, MatMul or Gemm of dequantized 8-bit values by signed 8-bit weights: the layer
/// as the instruction VPMADDUBSW computes it. `value_of` gives any tensor of the graph.
std::optional<Variant> saturating_variant(const Graph& graph, const Node& node,
                                          const std::function<Tensor(ValueId)>& value_of,
                                          const OpRunner& runner);

}  // namespace plumb
