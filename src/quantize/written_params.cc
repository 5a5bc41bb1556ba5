#include "quantize/written_params.h"

#include <cmath>

namespace plumb {
namespace {

/// Lowering puts a Clip before a QuantizeLinear whose grid is narrower than its type.
bool is_grid_clip(const Node& node) {
  return node.op->is("Clip") && node.sources.empty() && node.inputs.size() == 3;
}

const Node* writer_of(const Graph& graph, ValueId id) {
  return graph.producer(id) == kNone ? nullptr : &graph.node(graph.producer(id));
}

std::optional<double> scalar_input(const Graph& graph, const Node& node, size_t position) {
  const Tensor& constant =
      graph.constant(position < node.inputs.size() ? node.inputs[position] : kNone);
  return constant && constant.size() == 1 ? std::optional(constant.to_double()) : std::nullopt;
}

void narrow_to_clip(const Graph& graph, ValueId integers, QuantParams& grid) {
  const Node* quantizer = writer_of(graph, integers);
  const Node* clip = quantizer == nullptr || !quantizer->op->is("QuantizeLinear")
                         ? nullptr
                         : writer_of(graph, quantizer->inputs[0]);
  if (clip == nullptr || !is_grid_clip(*clip)) {
    return;
  }
  const auto bound = [&](size_t position, int otherwise) {
    const std::optional<double> real = scalar_input(graph, *clip, position);
    return real ? static_cast<int>(std::lround(*real / grid.scale)) + grid.zero_point : otherwise;
  };
  grid.least = bound(1, grid.least);
  grid.most = bound(2, grid.most);
}

}  // namespace

ValueId after_rounding(const Graph& graph, ValueId id) {
  for (const NodeId reader : graph.consumers(id)) {
    const Node& node = graph.node(reader);
    if (node.inputs[0] != id) {
      continue;
    }
    if (node.op->is("DequantizeLinear")) {
      return node.outputs[0];
    }
    if (node.op->is("QuantizeLinear") || is_grid_clip(node)) {
      const ValueId rounded = after_rounding(graph, node.outputs[0]);
      return rounded == node.outputs[0] ? id : rounded;
    }
  }
  return id;
}

std::optional<QuantParams> written_params(const Graph& graph, ValueId id) {
  const Node* node = writer_of(graph, id);
  if (node == nullptr || !node->op->is("DequantizeLinear")) {
    return std::nullopt;
  }
  const DType type = graph.value(node->inputs[0]).dtype;
  const std::optional<double> scale = scalar_input(graph, *node, 1);
  if (!scale || !(*scale > 0) || size_of(type) > 2) {
    return std::nullopt;
  }
  const int levels = 1 << (8 * size_of(type));
  const int least = type == DType::Int8 || type == DType::Int16 ? -levels / 2 : 0;
  QuantParams grid{.scale = static_cast<float>(*scale),
                   .zero_point = static_cast<int>(scalar_input(graph, *node, 2).value_or(0)),
                   .least = least,
                   .most = least + levels - 1,
                   .type = type};
  narrow_to_clip(graph, node->inputs[0], grid);
  return grid;
}

}  // namespace plumb
