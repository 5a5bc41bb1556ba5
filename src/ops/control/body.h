#pragma once

#include <string_view>

#include "graph/graph.h"
#include "ops/op_reader.h"

namespace plumb {

/// A graph that a control-flow node runs. The values it captures are the node's last inputs.
class Body {
 public:
  Body(OpReader& reader, std::string_view attribute);

  size_t capture_count() const { return graph_->capture_count(); }

  /// Its inputs other than the captured ones.
  size_t parameter_count() const { return graph_->inputs().size() - capture_count(); }
  size_t result_count() const { return graph_->outputs().size(); }
  DType result_type(size_t position) const { return result(position).dtype; }

  /// Fails unless it takes `parameters` values and gives at least `results`.
  void require_counts(size_t parameters, size_t results) const;

  /// How many of a node's `input_count` inputs are not captured values.
  size_t own_input_count(size_t input_count) const;

  /// Fails unless a tensor of that type can be passed as that parameter.
  void require_parameter(size_t position, DType type) const;

  /// A single value, at the rank that the parameter declares: exporters write both 0 and 1.
  Tensor as_parameter(size_t position, const Tensor& single) const;

  Tensors run(Tensors arguments, Inputs node_inputs, BodyRunner& runner) const;

  /// The values that one result took in each iteration, along a new axis. After no iteration it is
  /// empty, with the sizes that the body declares, and 0 for any that it leaves open.
  Tensor stack(size_t position, const Tensors& values, int64_t axis) const;

 private:
  const Value& result(size_t position) const { return graph_->value(graph_->outputs()[position]); }

  std::string_view name_;
  GraphPtr graph_;
};

/// Whether one type can stand for the other. Floats can, as a body may have its own precision.
bool are_interchangeable(DType a, DType b);

}  // namespace plumb
