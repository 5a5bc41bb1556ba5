// Convolutions, pools, matrix products and normalizations.

#include "formats/draft/formulas.h"
#include "formats/tensorflow/window.h"
#include "formats/tflite/operator.h"
#include "support/error.h"

namespace plumb::tflite {
namespace {

using tensorflow::WindowSpec;
using wire::Options;

constexpr size_t kImageRank = 4;

Shape positive(std::string_view what, Shape sizes) {
  if (std::any_of(sizes.begin(), sizes.end(), [](int64_t size) { return size < 1; })) {
    fail(ErrorKind::Malformed, "its {} are {}, but must be positive", what, to_string(sizes));
  }
  return sizes;
}

const Shape& fixed_shape(Operator& op, ValueId weights, size_t rank) {
  const Facts& facts = op.draft()[weights];
  if (!facts.has_fixed_shape()) {
    fail(ErrorKind::Unsupported, "{} needs weights of known shape", op.type());
  }
  if (facts.shape->size() != rank || element_count(*facts.shape) == 0) {
    fail(ErrorKind::BadShape, "its weights are {}, but need {} sizes that are not 0",
         to_string(*facts.shape), rank);
  }
  return *facts.shape;
}

template <typename Table>
WindowSpec window_of(const Table& options, Shape kernel) {
  WindowSpec window(positive("window's sizes", std::move(kernel)),
                    options.padding() == wire::Padding::Same);
  window.strides = positive("strides", {options.stride_y(), options.stride_x()});
  return window;
}

std::string padding_word(wire::Padding padding) {
  return padding == wire::Padding::Same ? "SAME" : "VALID";
}

/// The weights of a layer in a dynamic-range model: symmetric integers, for an input of floats.
std::optional<QuantizedConstant> hybrid_weights(Operator& op, ValueId weights,
                                                int64_t channel_axis) {
  std::optional<QuantizedConstant> stored = op.draft().quantized_constant(weights);
  if (!stored || op.input_info(0).dtype != DType::Float32 || !op.input_info(1).quantization) {
    return std::nullopt;
  }
  const Quantization& quantization = stored->quantization;
  const Shape zeros = quantization.zeros.to_int64s();
  if (stored->levels.dtype() != DType::Int8 || zeros != Shape(zeros.size(), 0) ||
      (zeros.size() > 1 && quantization.axis != channel_axis)) {
    fail(ErrorKind::Unsupported,
         "a {} of floats is supported with float weights, or with symmetric int8 ones", op.type());
  }
  return stored;
}

/// LiteRT quantizes the input by its range, as DynamicQuantizeLinear does.
ValueId hybrid_convolution(Draft& draft, ValueId x, const QuantizedConstant& weights,
                           Attributes attributes) {
  const ValueIds input = draft.apply("DynamicQuantizeLinear", {x}, {}, 3);
  const ValueId sums =
      draft.apply("ConvInteger", {input[0], draft.constant(weights.levels, "levels"), input[2]},
                  std::move(attributes));
  const Tensor& scales = weights.quantization.scales;
  const ValueId scale =
      draft.apply("Mul", {input[1], draft.constant(scales.reshaped({scales.size(), 1, 1}))});
  return draft.apply("Mul", {draft.cast(sums, DType::Float32), scale});
}

/// `order` makes ONNX's layout of the weights.
template <typename Table>
Edges convolution(Operator& op, const Table& options, const std::vector<int64_t>& order) {
  Draft& draft = op.draft();
  op.require_inputs({0, 1});
  fixed_shape(op, op.plain(1), kImageRank);
  const ValueId weights = draft.transpose(op.plain(1), order);
  const Shape& shape = *draft[weights].shape;
  WindowSpec window = window_of(options, {shape[2], shape[3]});
  window.dilations = positive("dilations", {options.dilation_y(), options.dilation_x()});

  const ValueId x = window.input(op, op.edge(0));
  const Shape& declared = op.input_info(0).shape;
  const int64_t channels =
      draft[x].size(1) > 0 || declared.empty() ? draft[x].size(1) : declared.back();
  Attributes attributes = window.attributes(draft[x]);
  attributes.set("group", std::max<int64_t>(channels / shape[1], 1));

  const ValueId bias = op.has(2) ? op.plain(2) : kNone;
  ValueId y = kNone;
  if (const std::optional<QuantizedConstant> hybrid = hybrid_weights(op, weights, 0)) {
    y = hybrid_convolution(draft, x, *hybrid, std::move(attributes));
    y = bias == kNone ? y : draft.apply("Add", {y, draft.reshape(bias, {shape[0], 1, 1})});
  } else {
    y = draft.apply("Conv", bias == kNone ? ValueIds{x, weights} : ValueIds{x, weights, bias},
                    std::move(attributes));
  }
  return {{op.activated(y, options.activation()), true}};
}

Edge with_bias(Operator& op, Edge x, size_t input) {
  return op.has(input) ? op.as("BiasAdd", {x, op.edge(input)}).front() : x;
}

Edges convolution_3d(Operator& op) {
  const auto& options = op.options<wire::Conv3d>(Options::Conv3d);
  op.require_inputs({0, 1});
  const Attributes attributes = {
      {"data_format", std::string("NDHWC")},
      {"padding", padding_word(options.padding())},
      {"strides", Shape{1, options.stride_z(), options.stride_y(), options.stride_x(), 1}},
      {"dilations", Shape{1, options.dilation_z(), options.dilation_y(), options.dilation_x(), 1}}};
  const Edge y = op.as("Conv3D", op.edges(0, 2), attributes).front();
  return {op.activated(with_bias(op, y, 2), options.activation())};
}

Edges transposed_convolution(Operator& op) {
  const auto& options = op.options<wire::TransposedConv>(Options::TransposedConv);
  op.require_inputs({0, 1, 2});
  fixed_shape(op, op.plain(1), kImageRank);
  const Edge y = op.as("Conv2DBackpropInput",
                       {op.edge(0), op.draft().transpose(op.plain(1), {1, 2, 0, 3}), op.edge(2)},
                       {{"padding", padding_word(options.padding())},
                        {"strides", Shape{1, options.stride_y(), options.stride_x(), 1}}})
                     .front();
  return {op.activated(with_bias(op, y, 3), options.activation())};
}

/// MediaPipe's Convolution2DTransposeBias. Its options are the bytes of a C struct.
Edges mediapipe_transposed_convolution(Operator& op) {
  struct {
    int32_t padding;
    int32_t stride_x;
    int32_t stride_y;
  } options{};
  constexpr int32_t kSame = 1;
  if (op.custom_options().size() < sizeof(options)) {
    fail(ErrorKind::Malformed, "its options have {} bytes, but need {}", op.custom_options().size(),
         sizeof(options));
  }
  std::memcpy(&options, op.custom_options().data(), sizeof(options));
  op.require_inputs({0, 1, 2});
  Draft& draft = op.draft();
  const Shape& shape = fixed_shape(op, op.plain(1), kImageRank);
  const Shape strides = positive("strides", {options.stride_y, options.stride_x});
  const ValueId x = op.moved_value(op.edge(0), kImageRank);
  Shape pads(4, 0);
  for (size_t axis = 0; options.padding == kSame && axis < 2; ++axis) {
    const int64_t size = draft[x].size(static_cast<int64_t>(axis + 2));
    if (size == kOpen) {
      fail(ErrorKind::Unsupported, "{} needs an input of known height and width", op.type());
    }
    const int64_t total = std::max<int64_t>(shape[axis + 1] - (size - 1) % strides[axis] - 1, 0);
    pads[axis] = total / 2;
    pads[axis + 2] = total - total / 2;
  }
  const ValueIds inputs = {x, draft.transpose(op.plain(1), {3, 0, 1, 2}), op.plain(2)};
  return {{draft.apply("ConvTranspose", inputs, {{"strides", strides}, {"pads", pads}}), true}};
}

Edges pool(Operator& op) {
  Draft& draft = op.draft();
  const auto& options = op.options<wire::Pool>(Options::Pool);
  const WindowSpec window = window_of(options, {options.height(), options.width()});
  const ValueId x = window.input(op, op.inputs().front());
  const Attributes attributes = window.attributes(draft[x]);
  ValueId y = kNone;
  if (op.type() == "L2_POOL_2D") {
    y = draft.apply("Sqrt", {draft.apply("AveragePool", {draft.apply("Mul", {x, x})}, attributes)});
  } else {
    y = draft.apply(op.type() == "MAX_POOL_2D" ? "MaxPool" : "AveragePool", {x}, attributes);
  }
  return {{op.activated(y, options.activation()), true}};
}

/// A mean over height and width is a pool, which runtimes can compute on integers.
Edges mean(Operator& op) {
  const Edges inputs = op.inputs();
  const bool keeps_axes = op.options<wire::Flag>(Options::KeepsAxes).value();
  Shape axes = op.require_constant(1, "axes").to_int64s();
  std::sort(axes.begin(), axes.end());
  if (!inputs[0].is_moved || op.require_rank(inputs[0]) != kImageRank ||
      (axes != Shape{1, 2} && axes != Shape{-3, -2})) {
    return op.as("Mean", inputs, {{"keep_dims", int64_t{keeps_axes ? 1 : 0}}});
  }
  ValueId y = op.draft().apply("GlobalAveragePool", {inputs[0].id});
  if (const std::optional<Quantization>& result = op.output_info().quantization;
      result && !keeps_axes) {
    y = op.draft().dequantize(op.draft().quantize(y, *result), *result);
  }
  return {keeps_axes ? Edge(y, true) : Edge(op.draft().squeeze(y, {2, 3}))};
}

Edges fully_connected(Operator& op) {
  Draft& draft = op.draft();
  const auto& options = op.options<wire::Dense>(Options::Dense);
  if (options.has_shuffled_weights()) {
    fail(ErrorKind::Unsupported, "{} with shuffled weights is not supported", op.type());
  }
  op.require_inputs({0, 1});
  const ValueId weights = op.plain(1);
  const int64_t depth = fixed_shape(op, weights, 2)[1];
  ValueId x = op.plain(0);
  if (!options.keeps_axes() && (op.rank_of(x) != 2 || draft[x].size(1) != depth)) {
    x = draft.reshape(x, {-1, depth});
    draft.demand(x, {kOpen, depth});
  }
  ValueIds inputs = {x, weights};
  if (op.has(2)) {
    inputs.push_back(op.plain(2));
  }
  ValueId y = kNone;
  if (op.rank_of(x) == 2 && !hybrid_weights(op, weights, 0)) {
    y = draft.apply("Gemm", inputs, {{"transB", int64_t{1}}});
  } else {
    y = multiply_by_weights(op, x, draft.transpose(weights, {1, 0}));
    y = op.has(2) ? draft.apply("Add", {y, inputs[2]}) : y;
  }
  return {op.activated(y, options.activation())};
}

Edges batched_product(Operator& op) {
  Draft& draft = op.draft();
  const auto& options = op.options<wire::Product>(Options::Product);
  op.require_inputs({0, 1});
  const ValueId a = options.transposes_a() ? transposed_matrices(draft, op.plain(0)) : op.plain(0);
  const ValueId b = options.transposes_b() ? transposed_matrices(draft, op.plain(1)) : op.plain(1);
  return {op.rank_of(b) == 2 ? multiply_by_weights(op, a, b) : draft.apply("MatMul", {a, b})};
}

Edges softmax(Operator& op) {
  const float beta = op.options<wire::Real>(Options::SoftmaxBeta).value();
  const ValueId x = op.plain_value(op.inputs().front());
  return op.as("Softmax", {beta == 1 ? x : with_scalar(op.draft(), "Mul", x, beta)});
}

Edges l2_normalization(Operator& op) {
  constexpr double kLeastNorm = 1e-6;
  Draft& draft = op.draft();
  const tensorflow::AxesOf x = along_axes(op, op.inputs().front(), {-1});
  const ValueId norm = draft.reduce("ReduceL2", x.id, x.axes, /*keeps_axes=*/true);
  const ValueId y = draft.apply("Div", {x.id, with_scalar(draft, "Max", norm, kLeastNorm)});
  return {
      {op.activated(y, op.options<wire::Fused>(Options::L2Norm).activation()), x.is_result_moved}};
}

Edges local_response_normalization(Operator& op) {
  const auto& options = op.options<wire::Lrn>(Options::Lrn);
  return op.as("LRN", op.inputs(),
               {{"depth_radius", int64_t{options.radius()}},
                {"bias", options.bias()},
                {"alpha", options.alpha()},
                {"beta", options.beta()}});
}

/// The sum of each column of a matrix of levels.
Tensor column_sums(const Tensor& levels) {
  std::vector<float> sums(levels.shape()[1]);
  size_t position = 0;
  for (const int8_t level : levels.values<int8_t>()) {
    sums[position++ % sums.size()] += level;
  }
  return Tensor::vector(sums);
}

}  // namespace

ValueId multiply_by_weights(Operator& op, ValueId x, ValueId weights) {
  Draft& draft = op.draft();
  const std::optional<QuantizedConstant> stored = hybrid_weights(op, weights, 1);
  if (!stored || stored->levels.size() == 0) {
    return draft.apply("MatMul", {x, weights});
  }
  constexpr double kSteps = 255;
  constexpr double kLeastScale = 1e-30;  // For a row of zeros.
  const auto extreme = [&](std::string_view reduction, std::string_view with_zero) {
    return with_scalar(draft, with_zero, draft.reduce(reduction, x, {-1}, /*keeps_axes=*/true), 0);
  };
  const ValueId least = extreme("ReduceMin", "Min");
  const ValueId range = draft.apply("Sub", {extreme("ReduceMax", "Max"), least});
  const ValueId scale =
      with_scalar(draft, "Max", with_scalar(draft, "Div", range, kSteps), kLeastScale);
  const ValueId lowest = draft.apply("Round", {draft.apply("Div", {least, scale})});
  const ValueId levels =
      draft.quantize(draft.apply("Sub", {draft.apply("Div", {x, scale}), lowest}),
                     {Tensor::scalar(1.0F), Tensor::scalar<uint8_t>(0)});

  // Runtimes have no zero point for each row, so its part of the sums is added afterwards.
  const ValueId sums =
      draft.cast(draft.apply("MatMulInteger", {levels, draft.constant(stored->levels, "levels")}),
                 DType::Float32);
  const ValueId offsets = draft.apply("Mul", {lowest, draft.constant(column_sums(stored->levels))});
  const ValueId scaled = draft.apply("Mul", {draft.apply("Add", {sums, offsets}), scale});
  return draft.apply("Mul", {scaled, draft.constant(stored->quantization.scales, "scale")});
}

void add_layer_rules(Rules& rules) {
  rules["CONV_2D"] = [](Operator& op) {
    return convolution(op, op.options<wire::Conv>(Options::Conv), {0, 3, 1, 2});
  };
  rules["DEPTHWISE_CONV_2D"] = [](Operator& op) {
    return convolution(op, op.options<wire::Depthwise>(Options::Depthwise), {3, 0, 1, 2});
  };
  rules["AVERAGE_POOL_2D"] = rules["L2_POOL_2D"] = rules["MAX_POOL_2D"] = pool;
  rules["BATCH_MATMUL"] = batched_product;
  rules["CONV_3D"] = convolution_3d;
  rules["Convolution2DTransposeBias"] = mediapipe_transposed_convolution;
  rules["FULLY_CONNECTED"] = fully_connected;
  rules["L2_NORMALIZATION"] = l2_normalization;
  rules["LOCAL_RESPONSE_NORMALIZATION"] = local_response_normalization;
  rules["MEAN"] = mean;
  rules["SOFTMAX"] = softmax;
  rules["TFLite_Detection_PostProcess"] = detection_post_process;
  rules["TRANSPOSE_CONV"] = transposed_convolution;
  rules["UNIDIRECTIONAL_SEQUENCE_LSTM"] = sequence_lstm;
}

}  // namespace plumb::tflite
