#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// A new value for the constant that one node reads at one position.
struct ConstantEdit {
  std::string node;
  size_t input = 0;
  Tensor value;
};

/// Makes the edits, in bodies too. A constant that is also read elsewhere is copied first.
Graph edit_constants(const Graph& graph, const std::vector<ConstantEdit>& edits);

/// A float tensor with `change` applied to each element, in its own type.
template <typename Change>
Tensor map_floats(const Tensor& tensor, const Change& change) {
  Tensor result = Tensor::uninitialized(DType::Float32, tensor.shape());
  convert_elements(tensor, result);
  for (float& value : result.mutable_values<float>()) {
    value = change(value);
  }
  return result.converted(tensor.dtype());
}

}  // namespace plumb
