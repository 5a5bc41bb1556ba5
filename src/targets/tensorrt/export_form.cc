#include "targets/tensorrt/export_form.h"

#include <algorithm>

#include "diagnose/runtimes/equivalents.h"
#include "ops/bodies.h"
#include "ops/evaluate.h"
#include "passes/raise_opset.h"
#include "precision/plan.h"
#include "targets/tensorrt/trtexec_flags.h"

namespace plumb {
namespace {

bool has_half_bounds(const Graph& graph, const Node& node) {
  return node.op->is("Clip") && node.inputs.size() > 1 &&
         computing_type(graph, node) == DType::Float16;
}

bool dequantizes_weights(const Graph& graph, const Node& node) {
  return node.op->is("DequantizeLinear") && node.inputs.size() == 3 &&
         graph.constant(node.inputs[0]).dtype() == DType::Int8 &&
         graph.constant(node.inputs[1]).dtype() == DType::Float32 && graph.constant(node.inputs[2]);
}

void quantize_in_graph(const Graph& graph, NodeId id, Rewrite& rewrite) {
  Node dequantize = graph.node(id);
  Tensors constants;
  for (const ValueId input : dequantize.inputs) {
    constants.push_back(graph.constant(input));
  }
  OpSpec spec = dequantize.op->spec();
  spec.type = "QuantizeLinear";
  spec.attributes.erase("output_dtype");
  const std::string& name = graph.value(dequantize.inputs[0]).name;
  Node quantize{.op = make_op(spec),
                .inputs = dequantize.inputs,
                .outputs = {rewrite.add_value(name + "_levels", DType::Int8)}};
  quantize.inputs[0] = rewrite.add_constant(
      name + "_floats", evaluate(dequantize.op, constants)[0].converted(DType::Float32));
  dequantize.inputs[0] = quantize.outputs[0];
  rewrite.replace({id}, {std::move(quantize), std::move(dequantize)});
}

Graph rewritten(const Graph& graph, bool is_narrow) {
  // The rewrites need only ranks, so any size will do.
  const ShapeWalk shapes(graph, guess_inputs(graph));
  Rewrite rewrite(graph);
  std::set<NodeId> replaced;
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const Node& node = graph.node(id);
    if (!bodies_of(node).empty()) {
      rewrite.replace(
          {id}, {with_bodies(node, [&](const Graph& body) { return rewritten(body, is_narrow); })});
    } else if (dequantizes_weights(graph, node)) {
      quantize_in_graph(graph, id, rewrite);
    } else if (is_narrow && (has_half_bounds(graph, node) || is_partly_pinnable(graph, node))) {
      Splice splice(graph, rewrite, replaced, {shapes, shapes}, id);
      spell_out(splice);
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace

Graph in_tensorrt_form(const Graph& typed) {
  // Before `Splice::kOpset`, Clip's bounds are float32 attributes, and need no rewriting.
  const bool is_narrow = is_narrow_float(coarsest_type(typed)) && typed.opset() >= Splice::kOpset;
  return raise_opset(rewritten(typed, is_narrow), typed.opset());
}

}  // namespace plumb
