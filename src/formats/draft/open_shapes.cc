#include "formats/draft/open_shapes.h"

#include "ops/op_reader.h"
#include "ops/shape_walk.h"
#include "support/error.h"

namespace plumb {
namespace {

using MaybeShape = std::optional<Shape>;
using FactList = InputList<Facts>;

bool is_among(const Op& op, std::initializer_list<std::string_view> types) {
  return std::find(types.begin(), types.end(), op.type()) != types.end();
}

bool keeps_shape(const Op& op) {
  return is_among(op, {"BatchNormalization", "Cast", "CumSum", "DequantizeLinear", "Identity",
                       "InstanceNormalization", "LRN", "LayerNormalization", "LogSoftmax",
                       "QuantizeLinear", "ScatterElements", "ScatterND", "Softmax", "Trilu"});
}

bool is_convolution(const Op& op) {
  return is_among(op, {"Conv", "ConvInteger", "ConvTranspose"});
}

/// Each size of the result follows from the same size of the first input.
bool works_axis_by_axis(const Op& op) {
  return is_convolution(op) ||
         is_among(op, {"AveragePool", "DepthToSpace", "GlobalAveragePool", "MaxPool", "Pad",
                       "Slice", "SpaceToDepth", "Split", "Tile", "TopK"});
}

MaybeShape broadcast_open(const MaybeShape& a, const MaybeShape& b) {
  if (!a || !b) {
    return std::nullopt;
  }
  Shape result = a->size() >= b->size() ? *a : *b;
  const Shape& shorter = a->size() >= b->size() ? *b : *a;
  auto size = result.end() - std::ssize(shorter);
  for (const int64_t other : shorter) {
    // An open size must be 1 or equal to the other.
    *size = *size == 1 || (*size == kOpen && other != 1) ? other : *size;
    ++size;
  }
  return result;
}

/// Tries the operator's own rule with a stand-in for the open sizes.
MaybeShape axis_by_axis(const OpPtr& op, FactList inputs, size_t output) {
  constexpr int64_t kStandIn = 60;  // Larger than kernels, and divisible by block sizes.
  const Shape& input = *inputs[0].shape;
  std::vector<Operand> operands;
  for (const Facts& facts : inputs) {
    if (!operands.empty() && facts.dtype != DType::Undefined && !facts.has_fixed_shape()) {
      return Shape(input.size(), kOpen);
    }
    operands.push_back({facts.dtype, facts.shape.value_or(Shape()), facts.constant});
  }
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (input[axis] == kOpen) {
      operands[0].shape[axis] = axis == 0 && !op->is("Split") ? 1 : kStandIn;
    }
  }
  const bool has_open_channels = is_convolution(*op) && inputs[0].size(1) == kOpen;
  if (has_open_channels && input.size() > 2 && operands[1].rank() > 2) {
    const auto groups = OpReader(op->spec()).get<int64_t>("group", 1);
    operands[0].shape[1] =
        op->is("ConvTranspose") ? operands[1].shape[0] : operands[1].shape[1] * groups;
  }
  const std::vector<Operand> results = infer_results(op, operands);
  if (results.empty() || results[output].rank() != input.size()) {
    return Shape(input.size(), kOpen);
  }
  Shape shape = results[output].shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const bool is_decided = axis == 1 ? has_open_channels : axis > 1 && op->is("GlobalAveragePool");
    if (input[axis] == kOpen && !is_decided) {
      shape[axis] = kOpen;
    }
  }
  return shape;
}

/// The shape that a tensor of sizes spells.
MaybeShape spelled_by(const Facts& sizes) {
  if (sizes.size(0) == kOpen || sizes.size(0) > int64_t{kMaxRank}) {
    return std::nullopt;
  }
  const Tensor& elements = sizes.constant ? sizes.constant : sizes.partial;
  Shape shape = elements ? elements.to_int64s() : Shape(sizes.size(0), kOpen);
  for (int64_t& size : shape) {
    size = size > 0 && size <= kMaxElements ? size : kOpen;
  }
  return shape;
}

Shape resized(Shape shape, const Tensor& scales) {
  const std::vector<int64_t> factors = scales.to_int64s();
  const std::vector<double> exact = scales.to_doubles();
  for (size_t axis = 0; axis < std::min(shape.size(), factors.size()); ++axis) {
    const bool is_known = shape[axis] != kOpen && exact[axis] == static_cast<double>(factors[axis]);
    shape[axis] = is_known ? element_count(Shape{shape[axis], factors[axis]}) : kOpen;
  }
  return shape;
}

Shape reduced(const Shape& input, const std::vector<int64_t>& axes, bool keeps_axes) {
  std::vector<bool> is_reduced(input.size(), axes.empty());
  for (const int64_t axis : axes) {
    is_reduced[resolve_axis(axis, input.size())] = true;
  }
  Shape shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!is_reduced[axis] || keeps_axes) {
      shape.push_back(is_reduced[axis] ? 1 : input[axis]);
    }
  }
  return shape;
}

Shape unsqueezed(Shape shape, std::vector<int64_t> axes) {
  for (int64_t& axis : axes) {
    axis = static_cast<int64_t>(resolve_axis(axis, shape.size() + axes.size()));
  }
  std::sort(axes.begin(), axes.end());
  for (const int64_t axis : axes) {
    shape.insert(shape.begin() + std::min(axis, std::ssize(shape)), 1);
  }
  return shape;
}

MaybeShape concatenated(FactList inputs, int64_t wanted_axis) {
  Shape shape = *inputs[0].shape;
  const size_t joined = resolve_axis(wanted_axis, shape.size());
  for (size_t i = 1; i < inputs.size(); ++i) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t size = inputs[i].size(static_cast<int64_t>(axis));
      if (axis != joined) {
        shape[axis] = std::max(shape[axis], size);
      } else {
        const bool is_open = size == kOpen || shape[axis] == kOpen;
        shape[axis] = is_open ? kOpen : element_count(Shape{shape[axis] + size});
      }
    }
  }
  return shape;
}

MaybeShape gathered(Shape shape, const MaybeShape& indices, int64_t wanted_axis) {
  if (!indices) {
    return std::nullopt;
  }
  const auto axis = static_cast<int64_t>(resolve_axis(wanted_axis, shape.size()));
  shape.insert(shape.erase(shape.begin() + axis), indices->begin(), indices->end());
  return shape;
}

MaybeShape multiplied(const Facts& a, const Facts& b) {
  if (!b.shape || a.shape->size() < 2 || b.shape->size() < 2) {
    return std::nullopt;
  }
  MaybeShape shape = broadcast_open(Shape(a.shape->begin(), a.shape->end() - 2),
                                    Shape(b.shape->begin(), b.shape->end() - 2));
  shape->insert(shape->end(), {a.size(-2), b.size(-1)});
  return shape;
}

/// For operators that add, drop or reorder the axes of their first input, whose rank is known.
MaybeShape rearranged(const Op& op, FactList inputs) {
  OpReader attributes(op.spec());
  const Shape& input = *inputs[0].shape;
  const Tensor& second = inputs[1].constant;
  if (op.is("Transpose")) {
    Shape shape;
    for (const int64_t axis : attributes.require<Shape>("perm")) {
      shape.push_back(inputs[0].size(axis));
    }
    return shape;
  }
  if (op.is("Unsqueeze") && second) {
    return unsqueezed(input, second.to_int64s());
  }
  if ((op.is("Squeeze") || op.is("ReduceSum")) && second) {
    return reduced(input, second.to_int64s(), attributes.flag("keepdims"));
  }
  if (op.type().starts_with("Reduce") && inputs.size() == 1) {
    return reduced(input, attributes.get<Shape>("axes", {}), attributes.flag("keepdims"));
  }
  if (op.type().starts_with("Arg")) {
    return reduced(input, {attributes.require<int64_t>("axis")}, false);
  }
  if (op.is("Concat")) {
    return concatenated(inputs, attributes.require<int64_t>("axis"));
  }
  if (op.is("Gather")) {
    return gathered(input, inputs[1].shape, attributes.get<int64_t>("axis", 0));
  }
  if (op.is("GatherND") && inputs[1].size(-1) != kOpen) {
    const int64_t indexed = attributes.get<int64_t>("batch_dims", 0) + inputs[1].size(-1);
    Shape shape(inputs[1].shape->begin(), inputs[1].shape->end() - 1);
    shape.insert(shape.end(), input.begin() + std::min(indexed, std::ssize(input)), input.end());
    return shape;
  }
  if (op.is("Resize") && inputs[2].constant) {
    return resized(input, inputs[2].constant);
  }
  return op.is_any({"MatMul", "MatMulInteger"}) ? multiplied(inputs[0], inputs[1]) : std::nullopt;
}

/// A Reshape that copies the batch leaves the other sizes as they are for a batch of one.
MaybeShape reshaped(const OpPtr& op, const Facts& x, const Facts& sizes) {
  Facts single = x;
  if (x.shape && !x.shape->empty() && sizes.constant.size() > 0 &&
      sizes.constant.to_int64s().front() == 0 && !OpReader(op->spec()).flag("allowzero")) {
    single.shape->front() = 1;
  }
  if (!single.has_fixed_shape() || !sizes.constant || x.dtype == DType::Undefined) {
    return spelled_by(sizes);
  }
  const std::vector<Operand> operands = {{x.dtype, *single.shape},
                                         {sizes.dtype, *sizes.shape, sizes.constant}};
  Shape shape = infer_results(op, operands).front().shape;
  if (!shape.empty() && !x.has_fixed_shape()) {
    shape.front() = kOpen;
  }
  return shape;
}

MaybeShape any_open_shape(const OpPtr& op, FactList inputs, size_t output) {
  if (keeps_shape(*op)) {
    return inputs[0].shape;
  }
  if (op->is("DynamicQuantizeLinear")) {
    return output == 0 ? inputs[0].shape : Shape();
  }
  if (op->traits().role == Role::Pointwise) {
    MaybeShape shape = Shape();
    for (const Facts& input : inputs) {
      shape = input.dtype == DType::Undefined ? shape : broadcast_open(shape, input.shape);
    }
    return shape;
  }
  if (op->is("Reshape")) {
    return reshaped(op, inputs[0], inputs[1]);
  }
  if (op->is("Resize") && inputs.size() > 3) {
    return spelled_by(inputs[inputs.size() - 1]);
  }
  if (op->is("Expand")) {
    return broadcast_open(inputs[0].shape, spelled_by(inputs[1]));
  }
  if (op->is("Gemm")) {
    OpReader attributes(op->spec());
    return Shape{inputs[0].size(attributes.flag("transA") ? 1 : 0),
                 inputs[1].size(attributes.flag("transB") ? 0 : 1)};
  }
  if (op->is("Range") || (op->is("Shape") && !inputs[0].shape)) {
    return Shape{kOpen};
  }
  if (op->is("Size")) {
    return Shape();
  }
  if (!inputs[0].shape) {
    const AttributeValue* order = op->spec().attributes.find("perm");
    return order != nullptr ? MaybeShape(Shape(std::get<Shape>(*order).size(), kOpen))
                            : std::nullopt;
  }
  return works_axis_by_axis(*op) ? axis_by_axis(op, inputs, output) : rearranged(*op, inputs);
}

}  // namespace

std::optional<Shape> open_shape(const OpPtr& op, const std::vector<Facts>& inputs, size_t output) {
  const MaybeShape shape = any_open_shape(op, inputs, output);
  return shape && shape->size() <= kMaxRank ? shape : std::nullopt;
}

std::optional<Shape> rank_alone(const OpPtr& op, const std::vector<Facts>& inputs) {
  MaybeShape shape = inputs.empty() ? std::nullopt : inputs[0].shape;
  if (op->traits().role == Role::Pointwise) {
    for (const Facts& input : inputs) {
      shape = broadcast_open(shape, input.shape);
    }
  } else if (!works_axis_by_axis(*op) && !is_among(*op, {"Concat", "Resize"})) {
    try {
      shape = open_shape(op, inputs, 0);
    } catch (const Error&) {
      return std::nullopt;
    }
  }
  return shape ? MaybeShape(Shape(shape->size(), kOpen)) : std::nullopt;
}

}  // namespace plumb
