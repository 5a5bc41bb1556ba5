#include "ops/quantized/real_bindings.h"

#include "ops/builder.h"
#include "ops/evaluate.h"
#include "ops/quantized/quantize.h"
#include "ops/registry.h"

namespace plumb {
namespace {

std::optional<QuantParams> params_of_node(const Graph& graph, const Node& node, DType type) {
  const Tensor& scale = graph.constant(node.input(1));
  const Tensor zero = node.input(2) == kNone ? Tensor::scalar(0) : graph.constant(node.input(2));
  if (!is_quantized_type(type) || scale.size() != 1 || zero.size() != 1) {
    return std::nullopt;
  }
  return QuantParams::of(type, static_cast<float>(scale.to_double()),
                         static_cast<int>(zero.to_int64()));
}

Tensor apply_params(const char* type, const Tensor& x, const QuantParams& params) {
  const Tensor zero = Tensor::scalar(params.zero_point).converted(params.type);
  return evaluate(make_op({type}), {x, Tensor::scalar(params.scale), zero}).front();
}

}  // namespace

std::optional<QuantParams> binding_params(const Graph& graph, ValueId id) {
  const DType type = graph.value(id).dtype;
  if (const NodeId writer = graph.producer(id); writer != kNone) {
    const bool is_quantized = graph.is_output(id) && is_quantize(*graph.node(writer).op);
    return is_quantized ? params_of_node(graph, graph.node(writer), type) : std::nullopt;
  }
  if (is_float8(type)) {
    return std::nullopt;  // Files hold its own values as floats, which must not be taken for reals.
  }
  std::optional<QuantParams> shared;
  for (const NodeId reader : graph.consumers(id)) {
    const Node& node = graph.node(reader);
    const std::optional<QuantParams> own =
        is_dequantize(*node.op) ? params_of_node(graph, node, type) : std::nullopt;
    if (!own || (shared && own != shared)) {
      return std::nullopt;
    }
    shared = own;
  }
  return shared;
}

Graph with_real_outputs(Graph graph) {
  const auto is_quantized = [&](ValueId id) {
    return graph.producer(id) != kNone && binding_params(graph, id);
  };
  ValueIds outputs = graph.outputs();
  if (std::none_of(outputs.begin(), outputs.end(), is_quantized)) {
    return graph;
  }
  Rewrite rewrite(graph);
  Patch patch(rewrite);
  for (ValueId& id : outputs) {
    if (is_quantized(id)) {
      ValueIds inputs = graph.node(graph.producer(id)).inputs;
      inputs[0] = id;
      id = rewrite.take_name(id, ":levels", graph.value(inputs[1]).dtype);
      patch.apply_into(id, "DequantizeLinear", inputs);
    }
  }
  patch.insert_before(graph.nodes().size());
  rewrite.set_outputs(std::move(outputs));
  return std::move(rewrite).finish();
}

Tensor to_levels(const Tensor& reals, const QuantParams& params) {
  return apply_params("QuantizeLinear", reals.converted(DType::Float32), params);
}

Tensor to_reals(const Tensor& levels, const QuantParams& params) {
  return apply_params("DequantizeLinear", levels.converted(params.type), params);
}

}  // namespace plumb
