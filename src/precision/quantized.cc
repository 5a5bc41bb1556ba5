#include "precision/quantized.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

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

int bits_read_by(const Graph& graph, const Node& node) {
  if (node.op->traits().dequantizes) {
    return size_of(graph.value(node.inputs.front()).dtype) == 1 ? 8 : 16;
  }
  return packed_weight_bits(node).value_or(8);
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
  int fewest = 0;
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    if (reads_quantized(*node.op) && !node.inputs.empty() && node.inputs.front() != kNone) {
      const int bits = bits_read_by(owner, node);
      fewest = fewest == 0 ? bits : std::min(fewest, bits);
    }
  });
  return fewest == 0 ? std::nullopt : std::optional(NumberFormat::integer(fewest));
}

}  // namespace plumb
