#include "passes/opset_types.h"

#include <array>

#include "ops/vision/dcn.h"
#include "passes/raise_opset.h"

namespace plumb {
namespace {

/// The opset in which ONNX allowed a type for some operators, whose names stand between spaces.
struct Admission {
  int opset;
  std::string_view operators;
};

/// Every other operator has always taken float16. MeanVarianceNormalization's schema allows narrow
/// floats, but its definition mixes them with float32, and so fails the checker.
constexpr std::array<Admission, 7> kFloat16 = {{
    {11, " Equal "},
    {14, " CumSum "},
    {19, " DequantizeLinear QuantizeLinear "},
    {20, " IsInf "},
    {21, " QLinearMatMul "},
    {27, " Range "},
    {kNoOpset, " Celu DynamicQuantizeLinear MeanVarianceNormalization NonMaxSuppression "},
}};

/// Every other operator has taken bfloat16 since this opset, or since it appeared.
constexpr int kFirstBFloat16Opset = 13;
constexpr std::array<Admission, 10> kBFloat16 = {{
    {14, " BatchNormalization CumSum "},
    {15, " Pow "},
    {16, " GreaterOrEqual If LeakyRelu LessOrEqual Loop PRelu Scan Where "},
    {19, " DequantizeLinear QuantizeLinear "},
    {20, " ConstantOfShape IsInf "},
    {21, " QLinearMatMul "},
    {22,
     " Acos Acosh Asin Asinh Atan Atanh AveragePool Bernoulli Conv ConvTranspose Cos Cosh"
     " DeformConv Det Dropout Elu EyeLike GRU GlobalAveragePool GlobalLpPool GlobalMaxPool"
     " GridSample HardSigmoid HardSwish InstanceNormalization LSTM LpNormalization LpPool MaxPool"
     " MaxRoiPool MaxUnpool Mish Multinomial NegativeLogLikelihoodLoss RNN RandomNormal"
     " RandomNormalLike RandomUniform RandomUniformLike RoiAlign Round Selu Sin Sinh Softplus"
     " Softsign Tan ThresholdedRelu "},
    {24, " TopK "},
    {27, " Range "},
    {kNoOpset,
     " Celu Compress DynamicQuantizeLinear Einsum MeanVarianceNormalization NonMaxSuppression"
     " OneHot ReverseSequence Shrink Unique "},
}};

/// Only these operators take 8-bit floats. They take 4-bit integers too, but from opset 21 at best.
constexpr int kFirstFloat8Opset = 19;
constexpr int kFirst4BitOpset = 21;
constexpr std::array<Admission, 5> kLowBits = {{
    {19,
     " Cast CastLike Constant DequantizeLinear Identity If Loop QuantizeLinear Reshape Scan Shape "
     "Size "},
    {20, " ConstantOfShape "},
    {21, " Flatten Pad Squeeze Transpose Unsqueeze "},
    {24, " TensorScatter "},
    {26, " BitCast "},
}};

constexpr std::array<Admission, 16> kIntroduced = {{
    {8, " Expand Scan "},
    {9,
     " Acosh Asinh Atanh Compress ConstantOfShape Cosh Erf EyeLike IsNaN MaxUnpool"
     " MeanVarianceNormalization NonZero OneHot Scatter Shrink Sign Sinh TfIdfVectorizer Where "},
    {10,
     " ConvInteger DequantizeLinear IsInf MatMulInteger Mod NonMaxSuppression QLinearConv"
     " QLinearMatMul QuantizeLinear Resize ReverseSequence RoiAlign ThresholdedRelu "},
    {11,
     " BitShift CumSum Det DynamicQuantizeLinear GatherElements GatherND Range Round"
     " ScatterElements ScatterND Unique "},
    {12,
     " Celu Einsum GreaterOrEqual LessOrEqual NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss "},
    {14, " HardSwish Trilu "},
    {15, " CastLike OptionalGetElement OptionalHasElement "},
    {16, " GridSample "},
    {17, " BlackmanWindow DFT HammingWindow HannWindow LayerNormalization MelWeightMatrix STFT "},
    {18,
     " BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im GroupNormalization Mish "},
    {19, " DeformConv "},
    {20, " AffineGrid Gelu "},
    {23, " Attention RMSNormalization RotaryEmbedding "},
    {24, " Swish TensorScatter "},
    {26, " BitCast CumProd "},
    {27, " CausalConvWithState LinearAttention "},
}};

bool is_dcn_plugin(const Op& op) {
  return dynamic_cast<const DcnOp*>(&op) != nullptr;
}

int admitted_in(std::span<const Admission> admissions, std::string_view type, int otherwise) {
  const std::string word = " " + std::string(type) + " ";
  for (const Admission& admission : admissions) {
    if (admission.operators.find(word) != std::string_view::npos) {
      return admission.opset;
    }
  }
  return otherwise;
}

int admitted_in(std::span<const Admission> admissions, const Op& op, int otherwise) {
  return admitted_in(admissions, is_dcn_plugin(op) ? "DeformConv" : op.type(), otherwise);
}

int opset_for_type(const Op& op, DType type) {
  if (is_low_bit(type)) {
    return admitted_in(kLowBits, op, kNoOpset);
  }
  switch (type) {
    case DType::Float16:
      return admitted_in(kFloat16, op, 0);
    case DType::BFloat16:
      return admitted_in(kBFloat16, op, kFirstBFloat16Opset);
    default:
      return 0;
  }
}

bool is_quantizer(const Op& op) {
  return op.is_any({"QuantizeLinear", "DequantizeLinear"});
}

int opset_for_quantized_type(const Op& op, DType type) {
  constexpr int kFirstOpsetQuantizingTo16Bits = 21;
  if (is_low_bit(type)) {
    return is_float8(type) ? kFirstFloat8Opset : kFirst4BitOpset;
  }
  const bool has_16_bits = type == DType::Int16 || type == DType::UInt16;
  return has_16_bits && is_quantizer(op) ? kFirstOpsetQuantizingTo16Bits : 0;
}

int opset_for_quantizer_attributes(const Op& op) {
  const auto has = [&](std::string_view name) {
    return op.spec().attributes.find(name) != nullptr;
  };
  if (has("precision") || (has("output_dtype") && op.is("DequantizeLinear"))) {
    return 23;
  }
  if (has("block_size") || has("output_dtype")) {
    return 21;
  }
  return has("saturate") ? kFirstFloat8Opset : 0;
}

/// Two operators learned only later to take inputs of different types.
int opset_for_mixture(const Op& op, const std::vector<DType>& inputs) {
  if (std::adjacent_find(inputs.begin(), inputs.end(), std::not_equal_to()) == inputs.end()) {
    return 0;
  }
  if (op.is("Pow")) {
    return 12;
  }
  return op.is("BatchNormalization") ? 15 : 0;
}

}  // namespace

int first_opset_of(std::string_view type) {
  return admitted_in(kIntroduced, type, 0);
}

int opset_for_quantization(const Graph& graph, const Node& node) {
  const Op& op = *node.op;
  int opset = is_quantizer(op) ? opset_for_quantizer_attributes(op) : 0;
  for (const DType type : graph.input_types(node)) {
    opset = std::max(opset, opset_for_quantized_type(op, type));
  }
  for (const ValueId output : node.outputs) {
    opset = std::max(opset, opset_for_quantized_type(op, graph.value(output).dtype));
  }
  return op.spec().domain.empty() ? opset : 0;
}

int opset_for_types(const Graph& graph, const Node& node) {
  const Op& op = *node.op;
  if (!op.spec().domain.empty() && !is_dcn_plugin(op)) {
    return 0;
  }
  const std::vector<DType> inputs = graph.input_types(node);
  int opset = std::max(opset_for_mixture(op, inputs), opset_for_quantization(graph, node));
  for (const DType type : inputs) {
    opset = std::max(opset, opset_for_type(op, type));
  }
  for (const ValueId output : node.outputs) {
    opset = std::max(opset, opset_for_type(op, graph.value(output).dtype));
  }
  return opset;
}

int required_opset(const Graph& graph) {
  // One node is not worth an opset that few runtimes read; `raise_opset` casts around it instead.
  constexpr int kLatestWorthRaisingTo = 22;
  int opset = graph.opset();
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    if (is_dcn_plugin(*node.op)) {
      opset = std::max(opset, kDeformConvOpset);
    }
    opset = std::max(opset, opset_for_quantization(owner, node));
    const int needed = opset_for_types(owner, node);
    if (needed <= kLatestWorthRaisingTo) {
      opset = std::max(opset, needed);
    } else if (owner.value(node.outputs.front()).dtype == DType::BFloat16) {
      opset = std::max(opset, kFirstBFloat16Opset);
    }
  });
  return opset;
}

}  // namespace plumb
