#include "formats/onnx/fields.h"

#include "support/error.h"

namespace plumb::onnx {
namespace {

/// Early exporters left the kind out, and filled just one field.
AttributeKind kind_of(const AttributeProto& attribute) {
  const std::pair<bool, AttributeKind> fields[] = {
      {attribute.kind() != 0, static_cast<AttributeKind>(attribute.kind())},
      {attribute.has_real(), AttributeKind::Float},
      {attribute.has_integer(), AttributeKind::Integer},
      {attribute.has_text(), AttributeKind::String},
      {attribute.has_tensor(), AttributeKind::Tensor},
      {attribute.has_graph(), AttributeKind::Graph},
      {!attribute.reals().empty(), AttributeKind::Floats},
      {!attribute.integers().empty(), AttributeKind::Integers},
      {!attribute.texts().empty(), AttributeKind::Strings}};
  for (const auto& [is_filled, kind] : fields) {
    if (is_filled) {
      return kind;
    }
  }
  return AttributeKind::Unstated;
}

}  // namespace

std::string unsupported_reason(const std::function<void()>& action) {
  try {
    action();
    return {};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported) {
      throw;
    }
    return error.what();
  }
}

DType required_type(const TypeProto& type) {
  if (type.has_sequence() || type.has_map() || type.has_maybe() || type.has_sparse_tensor()) {
    fail(ErrorKind::Unsupported,
         "it is a sequence, map, optional or sparse value; export the model with plain tensors");
  }
  if (type.tensor().element_type() == 0) {
    fail(ErrorKind::Malformed, "it has no element type");
  }
  return dtype_from_onnx(type.tensor().element_type());
}

DType declared_type(const TypeProto& type) {
  DType dtype = DType::Undefined;
  if (type.tensor().element_type() != 0) {
    unsupported_reason([&] { dtype = dtype_from_onnx(type.tensor().element_type()); });
  }
  return dtype;
}

std::optional<DeclaredShape> declared_shape(const TypeProto& type) {
  if (!type.tensor().has_shape()) {
    return std::nullopt;
  }
  DeclaredShape shape;
  for (const DimProto& dim : type.tensor().shape().dims()) {
    shape.push_back(dim.has_size() && dim.size() >= 0 ? Dim{dim.size()} : Dim{-1, dim.symbol()});
  }
  return shape;
}

AttributeValue take_attribute(AttributeProto& attribute, TensorReader& tensors) {
  switch (kind_of(attribute)) {
    case AttributeKind::Float:
      return attribute.real();
    case AttributeKind::Integer:
      return attribute.integer();
    case AttributeKind::String:
      return attribute.text();
    case AttributeKind::Tensor:
      return tensors.take(*attribute.mutable_tensor());
    case AttributeKind::SparseTensor:
      return tensors.take(*attribute.mutable_sparse_tensor());
    case AttributeKind::Floats:
      return std::vector<float>(attribute.reals().begin(), attribute.reals().end());
    case AttributeKind::Integers:
      return std::vector<int64_t>(attribute.integers().begin(), attribute.integers().end());
    case AttributeKind::Strings:
      return std::vector<std::string>(attribute.texts().begin(), attribute.texts().end());
    default:
      fail(ErrorKind::Unsupported, "attribute '{}' is of a kind ({}) that is not supported",
           attribute.name(), attribute.kind());
  }
}

Tensor take_constant(NodeProto& node, TensorReader& tensors) {
  if (node.attributes_size() != 1 || node.outputs_size() != 1 || !node.inputs().empty()) {
    fail(ErrorKind::Malformed, "it must have one attribute, one output and no inputs");
  }
  const AttributeValue value = take_attribute(*node.mutable_attributes(0), tensors);
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    return *tensor;
  }
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    return Tensor::scalar(*integer);
  }
  if (const auto* real = std::get_if<float>(&value)) {
    return Tensor::scalar(*real);
  }
  if (const auto* integers = std::get_if<std::vector<int64_t>>(&value)) {
    return Tensor::vector(*integers);
  }
  if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
    return Tensor::vector(*reals);
  }
  fail(ErrorKind::Unsupported, "string constants are not supported");
}

}  // namespace plumb::onnx
