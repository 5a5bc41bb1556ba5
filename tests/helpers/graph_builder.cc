#include "helpers/graph_builder.h"

#include <fmt/core.h>

#include "ops/registry.h"

namespace plumb::testing {

ValueId GraphBuilder::input(const std::string& name, const Shape& shape, DType dtype) {
  DeclaredShape declared;
  for (const int64_t size : shape) {
    declared.push_back({.size = size});
  }
  inputs_.push_back(
      graph_.add_value({.name = name, .dtype = dtype, .declared = declared, .source = name}));
  return inputs_.back();
}

ValueId GraphBuilder::constant(const Tensor& value) {
  const std::string name = fmt::format("c{}", graph_.values().size());
  return graph_.add_value(
      {.name = name, .dtype = value.dtype(), .constant = value, .source = name});
}

ValueId GraphBuilder::weights(const Shape& shape, float deviation) {
  return constant(random_tensor(shape, random_, deviation));
}

ValueId GraphBuilder::op(const std::string& type, std::vector<ValueId> inputs,
                         Attributes attributes) {
  return op({.type = type, .attributes = std::move(attributes)}, std::move(inputs), 1).front();
}

std::vector<ValueId> GraphBuilder::op(OpSpec spec, std::vector<ValueId> inputs,
                                      size_t output_count) {
  spec.output_count = output_count;
  if (spec.domain.empty()) {
    spec.opset = graph_.opset();
  }
  const std::string name = fmt::format("{}_{}", spec.type, graph_.nodes().size());
  Node node{.name = name, .op = make_op(spec), .inputs = std::move(inputs), .sources = {name}};
  for (const DType dtype : checked_output_types(*node.op, graph_.input_types(node))) {
    const std::string output =
        node.outputs.empty() ? name : fmt::format("{}:{}", name, node.outputs.size());
    node.outputs.push_back(graph_.add_value({.name = output, .dtype = dtype, .source = output}));
  }
  graph_.add_node(node);
  return node.outputs;
}

Graph GraphBuilder::finish(std::vector<ValueId> outputs) {
  Graph graph = graph_;
  graph.set_inputs(inputs_);
  graph.set_outputs(std::move(outputs));
  graph.verify();
  return graph;
}

Tensor random_tensor(const Shape& shape, std::mt19937& random, float deviation) {
  Tensor tensor = Tensor::uninitialized(DType::Float32, shape);
  std::normal_distribution<float> normal(0, deviation);
  for (float& value : tensor.mutable_values<float>()) {
    value = normal(random);
  }
  return tensor;
}

}  // namespace plumb::testing
