// Convolutions, pools, matrix products and normalizations.

#include "formats/draft/formulas.h"
#include "formats/tensorflow/window.h"
#include "formats/tflite/dynamic_range.h"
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

/// The weights of a layer in a dynamic-range model: integers, for a result of floats.
std::optional<QuantizedConstant> hybrid_weights(const Operator& op, ValueId weights,
                                                int64_t channel_axis) {
  return op.output_info().dtype == DType::Float32 && !op.input_info(0).quantization
             ? op.symmetric_weights(1, weights, channel_axis)
             : std::nullopt;
}

/// LiteRT has a zero point for the input only in its kernels for groups and for scales by channel.
/// XNNPACK always has one, and plumb follows the built-in kernels.
bool rounds_symmetrically(const Operator& op, const QuantizedConstant& weights, int64_t groups) {
  const std::vector<double> scales = weights.quantization.scales.to_doubles();
  return op.type() == "CONV_2D" && groups == 1 && scales == std::vector(scales.size(), scales[0]);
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
  const int64_t groups = std::max<int64_t>(channels / shape[1], 1);
  attributes.set("group", groups);

  const ValueId bias = op.has(2) ? op.plain(2) : kNone;
  ValueId y = kNone;
  if (const std::optional<QuantizedConstant> hybrid = hybrid_weights(op, weights, 0)) {
    y = hybrid_convolution(draft, x, {*hybrid, rounds_symmetrically(op, *hybrid, groups)},
                           attributes);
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

/// The transposed convolution of `x` with input 1.
Edge spread_out(Operator& op, Edge sizes, Edge x, wire::Padding padding, const Shape& strides) {
  return op
      .as("Conv2DBackpropInput", {sizes, op.draft().transpose(op.plain(1), {1, 2, 0, 3}), x},
          {{"padding", padding_word(padding)}, {"strides", Shape{1, strides[0], strides[1], 1}}})
      .front();
}

Edges transposed_convolution(Operator& op) {
  const auto& options = op.options<wire::TransposedConv>(Options::TransposedConv);
  op.require_inputs({0, 1, 2});
  fixed_shape(op, op.plain(1), kImageRank);
  Edge x = op.edge(2);
  if (hybrid_weights(op, op.plain(1), 0)) {
    x = {rounded_pictures(op.draft(), op.moved_value(x, kImageRank)), true};
  }
  const Edge y =
      spread_out(op, op.edge(0), x, options.padding(), {options.stride_y(), options.stride_x()});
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
  // XNNPACK goes by the result's declared size. MediaPipe's own kernel has a formula, which gives
  // the same for the even sizes that its models have.
  const Shape& declared = op.output_info().shape;
  Shape sizes;
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t size = draft[x].size(static_cast<int64_t>(axis + 2));
    if (size == kOpen) {
      fail(ErrorKind::Unsupported, "{} needs an input of known height and width", op.type());
    }
    const int64_t kernel = shape[axis + 1];
    const int64_t margins = options.padding == kSame
                                ? std::max<int64_t>(kernel - (size - 1) % strides[axis] - 1, 0)
                                : 0;
    const bool is_declared = declared.size() == kImageRank && declared[axis + 1] > 0;
    sizes.push_back(is_declared ? declared[axis + 1]
                                : (size - 1) * strides[axis] + kernel - margins);
  }
  const wire::Padding padding =
      options.padding == kSame ? wire::Padding::Same : wire::Padding::Valid;
  return {with_bias(op, spread_out(op, draft.integers(sizes), op.edge(0), padding, strides), 2)};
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
  if (!inputs[0].is_moved || is_integer(op.draft().type_of(inputs[0].id)) ||
      op.require_rank(inputs[0]) != kImageRank || (axes != Shape{1, 2} && axes != Shape{-3, -2})) {
    return op.as("Mean", inputs, {{"keep_dims", int64_t{keeps_axes ? 1 : 0}}});
  }
  ValueId y = op.draft().apply("GlobalAveragePool", {inputs[0].id});
  if (const std::optional<Quantization>& result = op.output_info().quantization;
      result && !keeps_axes && result->scales.size() == 1) {
    y = op.draft().dequantize(op.draft().quantize(y, *result), *result);
  }
  return {keeps_axes ? Edge(y, true) : Edge(op.draft().squeeze(y, {2, 3}))};
}

/// `x` times input 1, which `weights` holds as matrices with a column for each result.
ValueId multiply_by_weights(Operator& op, ValueId x, ValueId weights, bool rounds_asymmetrically) {
  const auto rank = static_cast<int64_t>(op.rank_of(weights).value_or(0));
  const std::optional<QuantizedConstant> hybrid = hybrid_weights(op, weights, rank - 1);
  return hybrid && rank >= 2 ? hybrid_product(op.draft(), x, {*hybrid, !rounds_asymmetrically})
                             : op.draft().apply("MatMul", {x, weights});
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
    y = multiply_by_weights(op, x, draft.transpose(weights, {1, 0}),
                            options.quantizes_asymmetrically());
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
  return {multiply_by_weights(op, a, b, options.quantizes_asymmetrically())};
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

}  // namespace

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
  rules["NON_MAX_SUPPRESSION_V4"] = rules["NON_MAX_SUPPRESSION_V5"] = padded_suppression;
  rules["SOFTMAX"] = softmax;
  rules["TFLite_Detection_PostProcess"] = detection_post_process;
  rules["TRANSPOSE_CONV"] = transposed_convolution;
  rules["UNIDIRECTIONAL_SEQUENCE_LSTM"] = sequence_lstm;
}

}  // namespace plumb::tflite
