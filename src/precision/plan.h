#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "precision/number_format.h"

namespace plumb {

/// Nodes whose name in the user's model matches `glob` compute in `format`.
struct LayerRule {
  std::string glob;
  NumberFormat format;
};

/// Precision as the user asks for it.
struct PrecisionRequest {
  std::optional<NumberFormat> format;  ///< Without one, nodes stay as the model types them.
  std::vector<LayerRule> layers;       ///< Later rules win.
  DType accumulator = DType::Float32;
  /// Inside float16 nodes. Without one, a model runs in float32's, and is checked for both.
  std::optional<DType> arithmetic;

  /// Whether the model needs no lowering. The arithmetic is the device's, and not the model's.
  bool changes_nothing() const {
    return !format && layers.empty() && accumulator == DType::Float32;
  }
  bool is_quantized() const { return format && format->is_quantized(); }
  /// In int4, activations stay floats.
  bool is_weights_only() const { return format && format->type == DType::Int4; }
};

/// The float type in which each node computes.
struct PrecisionPlan {
  std::optional<DType> base;
  std::unordered_map<std::string, DType> by_node;  ///< Exceptions to `base`.
  DType accumulator = DType::Float32;              ///< For the float16 nodes.
  DType arithmetic = DType::Float32;               ///< The same.

  /// Float32 nodes that only work out sizes and indices, to which `base` does not apply.
  std::vector<std::string> index_arithmetic;
};

/// Resolves a request against a graph. Integer layers are float32 nodes, between quantizers that
/// an `IntegerPlan` adds. Fails on a rule that matches nothing or cannot be obeyed.
PrecisionPlan make_plan(const Graph& graph, const PrecisionRequest& request);

/// Whether lowering chooses the type of such values. It leaves float64 alone.
constexpr bool is_lowerable(DType type) {
  return type == DType::Float32 || is_narrow_float(type);
}

/// The float type in which a node of a typed graph computes, or Undefined if it handles no floats.
DType computing_type(const Graph& graph, const Node& node);

/// Whether the node computes in float32. A Cast does not count, since it only converts.
bool computes_in_float32(const Graph& graph, const Node& node);

/// The names of all such nodes, those in subgraphs too.
std::vector<std::string> float32_nodes_of(const Graph& graph);

/// The coarsest of the float types in which the graph's nodes compute; Float32 if there is none.
/// A Cast to a narrow type and straight back computes nothing in it.
DType coarsest_type(const Graph& graph);

}  // namespace plumb
