// The pointwise operators' names, attributes and rules. Their values are in pointwise_values.cc.

#include "ops/math/pointwise.h"

#include <limits>

#include "ops/array/arguments.h"
#include "ops/math/family.h"
#include "support/error.h"

namespace plumb {
namespace {

using Kind = PointwiseKind;

struct Signature {
  std::string_view type;
  Kind kind;
  TypeClass takes = TypeClass::Float;
  bool gives_bool = false;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {"Abs", Kind::Abs, TypeClass::Number},
    {"Acos", Kind::Acos},
    {"Acosh", Kind::Acosh},
    {"Add", Kind::Add, TypeClass::Number},
    {"And", Kind::And, TypeClass::Bool},
    {"Asin", Kind::Asin},
    {"Asinh", Kind::Asinh},
    {"Atan", Kind::Atan},
    {"Atanh", Kind::Atanh},
    {"BitShift", Kind::ShiftLeft, TypeClass::Integer},
    {"BitwiseAnd", Kind::BitwiseAnd, TypeClass::Integer},
    {"BitwiseNot", Kind::BitwiseNot, TypeClass::Integer},
    {"BitwiseOr", Kind::BitwiseOr, TypeClass::Integer},
    {"BitwiseXor", Kind::BitwiseXor, TypeClass::Integer},
    {"Ceil", Kind::Ceil},
    {"Celu", Kind::Celu},
    {"Clip", Kind::Clip, TypeClass::Number},
    {"Cos", Kind::Cos},
    {"Cosh", Kind::Cosh},
    {"Div", Kind::Div, TypeClass::Number},
    {"Elu", Kind::Elu},
    {"Equal", Kind::Equal, TypeClass::Any, true},
    {"Erf", Kind::Erf, TypeClass::Number},
    {"Exp", Kind::Exp},
    {"Floor", Kind::Floor},
    {"Gelu", Kind::Gelu},
    {"Greater", Kind::Greater, TypeClass::Number, true},
    {"GreaterOrEqual", Kind::GreaterOrEqual, TypeClass::Number, true},
    {"HardSigmoid", Kind::HardSigmoid},
    {"HardSwish", Kind::HardSwish},
    {"IsInf", Kind::IsInf, TypeClass::Float, true},
    {"IsNaN", Kind::IsNaN, TypeClass::Float, true},
    {"LeakyRelu", Kind::LeakyRelu},
    {"Less", Kind::Less, TypeClass::Number, true},
    {"LessOrEqual", Kind::LessOrEqual, TypeClass::Number, true},
    {"Log", Kind::Log},
    {"Max", Kind::Max, TypeClass::Number},
    {"Mean", Kind::Mean},
    {"Min", Kind::Min, TypeClass::Number},
    {"Mish", Kind::Mish},
    {"Mod", Kind::Mod, TypeClass::Number},
    {"Mul", Kind::Mul, TypeClass::Number},
    {"Neg", Kind::Neg, TypeClass::Number},
    {"Not", Kind::Not, TypeClass::Bool},
    {"Or", Kind::Or, TypeClass::Bool},
    {"Pow", Kind::Pow, TypeClass::Number},
    {"PRelu", Kind::PRelu, TypeClass::Number},
    {"Reciprocal", Kind::Reciprocal},
    {"Relu", Kind::Relu, TypeClass::Number},
    {"Round", Kind::Round},
    {"Selu", Kind::Selu},
    {"Shrink", Kind::Shrink, TypeClass::Number},
    {"Sigmoid", Kind::Sigmoid},
    {"Sign", Kind::Sign, TypeClass::Number},
    {"Sin", Kind::Sin},
    {"Sinh", Kind::Sinh},
    {"Softplus", Kind::Softplus},
    {"Softsign", Kind::Softsign},
    {"Sqrt", Kind::Sqrt},
    {"Sub", Kind::Sub, TypeClass::Number},
    {"Sum", Kind::Sum, TypeClass::Number},
    {"Swish", Kind::Swish},
    {"Tan", Kind::Tan},
    {"Tanh", Kind::Tanh},
    {"ThresholdedRelu", Kind::ThresholdedRelu},
    {"Where", Kind::Where, TypeClass::Bool},
    {"Xor", Kind::Xor, TypeClass::Bool},
});

const Signature& signature_of(std::string_view type) {
  return *std::find_if(kSignatures.begin(), kSignatures.end(),
                       [&](const Signature& signature) { return signature.type == type; });
}

Arity arity_of(Kind kind) {
  switch (kind) {
    case Kind::Max:
    case Kind::Mean:
    case Kind::Min:
    case Kind::Sum:
      return {1, Arity::kMany};
    case Kind::Clip:
      return {1, 3};
    case Kind::Where:
      return {3, 3};
    default:
      return is_unary(kind) ? Arity{1, 1} : Arity{2, 2};
  }
}

Activation activation_of(Kind kind) {
  switch (kind) {
    case Kind::Clip:
    case Kind::Relu:
      return Activation::Clamp;
    case Kind::LeakyRelu:
    case Kind::PRelu:
      return Activation::Leaky;
    case Kind::HardSigmoid:
    case Kind::HardSwish:
    case Kind::Sigmoid:
    case Kind::Tanh:
      return Activation::Lookup;
    case Kind::Celu:
    case Kind::Elu:
    case Kind::Gelu:
    case Kind::GeluTanh:
    case Kind::Mish:
    case Kind::Selu:
    case Kind::Shrink:
    case Kind::Softplus:
    case Kind::Softsign:
    case Kind::Swish:
    case Kind::ThresholdedRelu:
      return Activation::Other;
    default:
      return Activation::None;
  }
}

PointwiseFunction read_clip(OpReader& reader) {
  using Numbers = std::numeric_limits<float>;
  if (reader.opset() >= kClipInputsSince) {
    return {Kind::Clip, -Numbers::infinity(), Numbers::infinity()};
  }
  return {Kind::Clip, reader.get("min", Numbers::lowest()), reader.get("max", Numbers::max())};
}

PointwiseFunction read_function(OpReader& reader) {
  switch (const Kind kind = signature_of(reader.spec().type).kind) {
    case Kind::Celu:
    case Kind::Elu:
    case Kind::Swish:
    case Kind::ThresholdedRelu:
      return {kind, reader.get("alpha", 1.0F)};
    case Kind::LeakyRelu:
      return {kind, reader.get("alpha", 0.01F)};
    case Kind::HardSigmoid:
      return {kind, reader.get("alpha", 0.2F), reader.get("beta", 0.5F)};
    case Kind::Selu:
      return {kind, reader.get("alpha", 1.67326319F), reader.get("gamma", 1.05070102F)};
    case Kind::Shrink:
      return {kind, reader.get("lambd", 0.5F), reader.get("bias", 0.0F)};
    case Kind::IsInf:
      return {kind, reader.flag("detect_positive", true) ? 1.0F : 0.0F,
              reader.flag("detect_negative", true) ? 1.0F : 0.0F};
    case Kind::Gelu:
      return {reader.choice<Kind>("approximate", {{"none", kind}, {"tanh", Kind::GeluTanh}})};
    case Kind::Mod:
      return {reader.flag("fmod") ? Kind::FMod : Kind::Mod};
    case Kind::ShiftLeft:
      reader.require<std::string>("direction");
      return {reader.choice<Kind>("direction", {{"LEFT", kind}, {"RIGHT", Kind::ShiftRight}})};
    case Kind::Clip:
      return read_clip(reader);
    default:
      return {kind};
  }
}

}  // namespace

PointwiseOp::PointwiseOp(OpReader& reader)
    : PlainOp(reader.spec()), function_(read_function(reader)) {}

std::optional<ClipBounds> PointwiseOp::clip_bounds(Operands inputs) const {
  if ((inputs[1] && !inputs[1].value) || (inputs[2] && !inputs[2].value)) {
    return std::nullopt;
  }
  const auto bound = [](const Operand& input, float fallback) {
    return input ? static_cast<float>(input.value.to_double()) : fallback;
  };
  return ClipBounds{bound(inputs[1], function_.alpha), bound(inputs[2], function_.beta)};
}

Traits PointwiseOp::traits() const {
  return {.role = Role::Pointwise,
          .float32_only = kind() == Kind::Celu || (kind() == Kind::IsInf && spec().opset < 20),
          .activation = activation_of(kind())};
}

std::vector<DType> PointwiseOp::output_types(InputTypes inputs) const {
  const Signature& signature = signature_of(type());
  require_class(inputs, 0, signature.takes);
  switch (kind()) {
    case Kind::Where:
      require_same_type(inputs, 1, 2);
      return {inputs[1]};
    case Kind::Pow:
      require_class(inputs, 1, TypeClass::Number);
      return {inputs[0]};
    case Kind::Clip:
      if (inputs.size() > 1 && spec().opset < kClipInputsSince) {
        fail(ErrorKind::Malformed, "its bounds are given as inputs, which needs opset {} or later",
             kClipInputsSince);
      }
      require_same_type(inputs, 0, 1);
      require_same_type(inputs, 0, 2);
      return {inputs[0]};
    default:
      if (kind() == Kind::Mod && is_float(inputs[0])) {
        fail(ErrorKind::Malformed, "Mod of {} tensors needs fmod=1", name_of(inputs[0]));
      }
      require_one_type(inputs);
      return {signature.gives_bool ? DType::Bool : inputs[0]};
  }
}

std::vector<Shape> PointwiseOp::output_shapes(Operands inputs) const {
  Shape shape = inputs[0].shape;
  if (kind() == Kind::Clip) {
    require_single(inputs[1], "min");
    require_single(inputs[2], "max");
    return {shape};
  }
  for (const Operand& input : inputs) {
    shape = broadcast(shape, input.shape);
  }
  if (kind() == Kind::PRelu && shape != inputs[0].shape) {
    fail(ErrorKind::BadShape, "a slope of shape {} does not broadcast to the input's shape {}",
         to_string(inputs[1].shape), to_string(inputs[0].shape));
  }
  return {shape};
}

void add_pointwise_ops(OpList& list) {
  for (const Signature& signature : kSignatures) {
    list.add<PointwiseOp>(signature.type, arity_of(signature.kind));
  }
}

}  // namespace plumb
