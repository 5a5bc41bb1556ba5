#include "precision/quantized.h"

#include "graph/match.h"
#include "ops/builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

namespace plumb {
namespace {

constexpr std::array<std::string_view, 8> kQuantizedOperators = {"ConvInteger",
                                                                 "DequantizeLinear",
                                                                 "DynamicQuantizeMatMul",
                                                                 "MatMulInteger",
                                                                 "MatMulIntegerToFloat",
                                                                 "MatMulNBits",
                                                                 "QAttention",
                                                                 "QGemm"};

NumberFormat format_read_by(const Graph& graph, const Node& node) {
  if (!node.op->traits().dequantizes) {
    return NumberFormat::integer(packed_weight_bits(node).value_or(8));
  }
  const DType type = graph.value(node.inputs.front()).dtype;
  return is_float8(type)
             ? NumberFormat(type)
             : NumberFormat::integer(size_of(type) == 1 ? bits_of(type) : NumberFormat::kMostBits);
}

/// At one width, a float keeps fewer significant bits than an integer.
bool is_coarser(const NumberFormat& a, const NumberFormat& b) {
  const auto fineness = [](const NumberFormat& format) {
    return std::pair(format.bits,
                     format.is_float8() ? format_of(format.type).precision_bits : format.bits);
  };
  return fineness(a) < fineness(b);
}

}  // namespace

bool reads_quantized(const Op& op) {
  return op.type().starts_with("QLinear") ||
         std::count(kQuantizedOperators.begin(), kQuantizedOperators.end(), op.type()) > 0;
}

bool is_quantized(const Graph& graph) {
  return quantized_format_of(graph).has_value();
}

bool stays_quantized(const Graph& graph, const PrecisionRequest& request) {
  const bool is_float32_already = request.format == NumberFormat(DType::Float32) &&
                                  request.layers.empty() && coarsest_type(graph) == DType::Float32;
  return (request.changes_nothing() || is_float32_already) && is_quantized(graph);
}

std::optional<int> packed_weight_bits(const Node& node) {
  if (node.op->type() != "MatMulNBits") {
    return std::nullopt;
  }
  return static_cast<int>(node.op->attribute<int64_t>("bits", 4));
}

std::optional<NumberFormat> quantized_format_of(const Graph& graph) {
  std::optional<NumberFormat> coarsest;
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    if (reads_quantized(*node.op) && !node.inputs.empty() && node.inputs.front() != kNone) {
      const NumberFormat format = format_read_by(owner, node);
      coarsest = std::min(coarsest.value_or(format), format, is_coarser);
    }
  });
  return coarsest;
}

Graph with_float_layers_kept(const Graph& graph) {
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    Node layer = graph.node(id);
    if (graph.weights(layer) && !layer.op->is("MatMul") &&
        NodeMatch::producer(graph, layer.inputs.front()).has(&Traits::dequantizes)) {
      Patch patch(rewrite, layer.name + "_");
      layer.inputs.front() = patch.apply("Max", {layer.inputs.front(), layer.inputs.front()});
      patch.insert_before(id);
      rewrite.replace({id}, {std::move(layer)});
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace plumb
