#include "ops/control/body.h"

#include "ops/array/strided.h"
#include "support/error.h"

namespace plumb {

Body::Body(OpReader& reader, std::string_view attribute)
    : name_(attribute), graph_(reader.require<GraphPtr>(attribute)) {}

void Body::require_counts(size_t parameters, size_t results) const {
  if (parameter_count() != parameters) {
    fail(ErrorKind::Malformed, "'{}' takes {} inputs, but the node gives it {}", name_,
         parameter_count(), parameters);
  }
  if (result_count() < results) {
    fail(ErrorKind::Malformed, "'{}' has {} outputs, but the node needs {}", name_, result_count(),
         results);
  }
}

size_t Body::own_input_count(size_t input_count) const {
  if (input_count < capture_count()) {
    fail(ErrorKind::Malformed, "'{}' captures {} values, but the node has only {} inputs", name_,
         capture_count(), input_count);
  }
  return input_count - capture_count();
}

void Body::require_parameter(size_t position, DType type) const {
  const Value& parameter = graph_->value(graph_->inputs()[position]);
  if (!are_interchangeable(type, parameter.dtype)) {
    fail(ErrorKind::Malformed, "input '{}' of '{}' is {}, but is given {}", parameter.name, name_,
         name_of(parameter.dtype), name_of(type));
  }
}

Tensor Body::as_parameter(size_t position, const Tensor& single) const {
  const std::optional<DeclaredShape>& declared = graph_->value(graph_->inputs()[position]).declared;
  return declared ? single.reshaped(Shape(declared->size(), 1)) : single;
}

Tensors Body::run(Tensors arguments, Inputs node_inputs, BodyRunner& runner) const {
  arguments.insert(arguments.end(), node_inputs.end() - static_cast<ptrdiff_t>(capture_count()),
                   node_inputs.end());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Value& input = graph_->value(graph_->inputs()[i]);
    if (!arguments[i]) {
      fail(ErrorKind::Malformed, "input '{}' of '{}' is given no value", input.name, name_);
    }
    arguments[i] = arguments[i].converted(input.dtype);
  }
  return runner.run(*graph_, arguments);
}

Tensor Body::stack(size_t position, const Tensors& values, int64_t axis) const {
  Shape each;
  if (!values.empty()) {
    each = values.front().shape();
  } else {
    // The body never ran, so only its declaration can tell.
    for (const Dim& dim : result(position).declared.value_or(DeclaredShape{})) {
      each.push_back(dim.is_fixed() ? dim.size : 0);
    }
  }
  Shape shape = each;
  const size_t new_axis = resolve_axis(axis, each.size() + 1);
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(new_axis), std::ssize(values));
  Tensor stacked = Tensor::uninitialized(result_type(position), shape);
  const AroundAxis around(shape, new_axis);
  for (int64_t i = 0; i < around.length; ++i) {
    const Tensor value = values[static_cast<size_t>(i)].converted(stacked.dtype());
    if (value.shape() != each) {
      fail(ErrorKind::BadShape, "'{}' has shape {} in one iteration and {} in another",
           result(position).name, to_string(each), to_string(value.shape()));
    }
    const ElementCopier copier(value, stacked);
    for (int64_t row = 0; row * around.inner < value.size(); ++row) {
      copier.copy(row * around.inner, (row * around.length + i) * around.inner, around.inner);
    }
  }
  return stacked;
}

bool are_interchangeable(DType a, DType b) {
  // A type is undefined after an unsupported operator, which is reported on its own.
  return a == b || (is_float(a) && is_float(b)) || a == DType::Undefined || b == DType::Undefined;
}

}  // namespace plumb
