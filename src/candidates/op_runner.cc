#include "candidates/op_runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "engine/engine.h"
#include "ops/evaluate.h"
#include "ops/registry.h"

namespace plumb {

Tensors OpRunner::run(const OpPtr& op, const Tensors& inputs) const {
  if (inputs.empty() || !inputs[0]) {
    return evaluate(op, inputs);
  }
  // Only the first operand is a graph input, because the tuned kernels need constant weights.
  Graph graph(op->spec().opset, limits_);
  Node node{.name = op->type(), .op = op};
  for (const Tensor& input : inputs) {
    const Value value{.name = fmt::format("input_{}", node.inputs.size()),
                      .dtype = input.dtype(),
                      .constant = node.inputs.empty() ? Tensor() : input};
    node.inputs.push_back(input ? graph.add_value(value) : kNone);
  }
  for (const DType type : checked_output_types(*op, graph.input_types(node))) {
    node.outputs.push_back(
        graph.add_value({.name = fmt::format("output_{}", node.outputs.size()), .dtype = type}));
  }
  graph.add_node(node);
  graph.set_inputs({node.inputs[0]});
  graph.set_outputs(node.outputs);

  const Engine engine(std::move(graph), {.fuse = false, .weights = weights_, .integers = false});
  Context context(engine, pool_);
  return cloned(context.run({inputs[0]}));
}

}  // namespace plumb
