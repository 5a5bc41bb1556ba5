#pragma once

#include <random>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace plumb::testing {

/// Builds small graphs for tests. A node and its first output share a name, such as "Relu_3".
class GraphBuilder {
 public:
  explicit GraphBuilder(int opset = kLatestOpset) : graph_(opset) {}

  /// A negative size is left open.
  ValueId input(const std::string& name, const Shape& shape, DType dtype = DType::Float32);
  ValueId constant(const Tensor& value);
  ValueId scalar(float value) { return constant(Tensor::scalar(value)); }
  ValueId integers(const std::vector<int64_t>& values) { return constant(Tensor::vector(values)); }

  /// A constant of normally distributed values, the same in every run.
  ValueId weights(const Shape& shape, float deviation = 1);

  ValueId op(const std::string& type, std::vector<ValueId> inputs, Attributes attributes = {});
  std::vector<ValueId> op(OpSpec spec, std::vector<ValueId> inputs, size_t output_count);

  const std::string& name(ValueId id) const { return graph_.value(id).name; }

  Graph finish(std::vector<ValueId> outputs);

 private:
  Graph graph_;
  std::vector<ValueId> inputs_;
  std::mt19937 random_{1};
};

/// Normally distributed float32 values.
Tensor random_tensor(const Shape& shape, std::mt19937& random, float deviation = 1);

}  // namespace plumb::testing
