#include "align/interpreter.h"

#include "graph/match.h"
#include "ops/quantized/quantize.h"
#include "support/error.h"
#include "support/memory.h"

namespace plumb {
namespace {

void run_node(const Node& node, TensorValues& values, const OpRunner& runner) {
  Tensors inputs;
  for (const ValueId id : node.inputs) {
    inputs.push_back(id == kNone ? Tensor() : values[id]);
  }
  const Tensors results = runner.run(node.op, inputs);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    values[node.outputs[i]] = results[i];
  }
}

}  // namespace

TensorValues starting_values(const Graph& graph, const Tensors& inputs) {
  TensorValues values;
  for (const Value& value : graph.values()) {
    values.push_back(value.constant);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    values[graph.inputs()[i]] = inputs[i].converted(graph.value(graph.inputs()[i]).dtype);
  }
  return values;
}

bool try_node(const Node& node, TensorValues& values, const OpRunner& runner) {
  const auto is_absent = [&](ValueId id) { return id != kNone && !values[id]; };
  if (std::any_of(node.inputs.begin(), node.inputs.end(), is_absent)) {
    return false;
  }
  try {
    run_node(node, values, runner);
    return true;
  } catch (const Error& error) {
    if (is_over_memory(error)) {
      throw;
    }
    return false;
  }
}

TensorValues all_values(const Graph& graph, const Tensors& inputs, ThreadPool& pool) {
  const OpRunner runner(graph, pool);
  TensorValues values = starting_values(graph, inputs);
  for (const Node& node : graph.nodes()) {
    within(describe(node), [&] { run_node(node, values, runner); });
  }
  return values;
}

ValueId fused_successor(const Graph& graph, ValueId id) {
  const NodeMatch next = NodeMatch::sole_consumer(graph, id).where([](const Node& node) {
    return node.op->traits().role == Role::Pointwise || is_quantize(*node.op) ||
           is_dequantize(*node.op) || node.op->is("BatchNormalization");
  });
  return next ? next->outputs.front() : kNone;
}

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace plumb
