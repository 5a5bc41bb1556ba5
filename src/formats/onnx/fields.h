#pragma once

// Types, shapes and attributes, from ONNX's messages to plumb's terms.

#include <functional>
#include <optional>
#include <string>

#include "formats/onnx/tensor_reader.h"
#include "graph/attributes.h"

namespace plumb::onnx {

/// Calls `action`. If it fails as Unsupported, returns the reason; other failures pass through.
std::string unsupported_reason(const std::function<void()>& action);

/// Fails unless it is a plain tensor of a type that plumb has.
DType required_type(const TypeProto& type);

/// Undefined if the type is left out, or is one that plumb lacks.
DType declared_type(const TypeProto& type);
std::optional<DeclaredShape> declared_shape(const TypeProto& type);

/// The value of an attribute of any kind but a graph.
AttributeValue take_attribute(AttributeProto& attribute, TensorReader& tensors);

/// The value of a Constant node, in any of its forms.
Tensor take_constant(NodeProto& node, TensorReader& tensors);

}  // namespace plumb::onnx
