// Activations, element-wise layers, products and reductions.

#include <cmath>

#include "formats/caffe/layer.h"
#include "ops/nn/layer_rules.h"
#include "support/error.h"

namespace plumb::caffe {
namespace {

ValueId times(Layer& layer, ValueId x, float factor) {
  return factor == 1 ? x : layer.apply("Mul", {x, layer.scalar(factor)});
}

/// shift + scale * x, with which Power, Exp and Log all begin.
ValueId shifted(Layer& layer, const Params& params) {
  const ValueId x = times(layer, layer.bottom(), params.real("scale", 1));
  const float shift = params.real("shift", 0);
  return shift == 0 ? x : layer.apply("Add", {x, layer.scalar(shift)});
}

float log_of_base(const Params& params) {
  const float base = params.real("base", -1);
  if (base != -1 && (base <= 0 || base == 1)) {
    fail(ErrorKind::Malformed, "'base' is {}, but must be positive and not 1, or -1 for e", base);
  }
  return base == -1 ? 1 : std::log(base);
}

ValueIds unary(Layer& layer, std::string_view type, Attributes attributes = {}) {
  return {layer.apply(type, {layer.bottom()}, std::move(attributes))};
}

ValueIds relu(Layer& layer) {
  const float slope = layer.params("relu_param").real("negative_slope", 0);
  return slope == 0 ? unary(layer, "Relu") : unary(layer, "LeakyRelu", {{"alpha", slope}});
}

ValueIds relu6(Layer& layer) {
  if (layer.params("relu_param").real("negative_slope", 0) != 0 ||
      layer.params("relu6_param").real("negative_slope", 0) != 0) {
    fail(ErrorKind::Unsupported, "forks disagree on what ReLU6 does with a negative_slope");
  }
  return {layer.apply("Clip", {layer.bottom(), layer.scalar(0), layer.scalar(6)})};
}

ValueIds clip(Layer& layer) {
  const Params params = layer.params("clip_param");
  if (!params.has("min") || !params.has("max")) {
    fail(ErrorKind::Malformed, "it needs both 'min' and 'max'");
  }
  return {layer.apply("Clip", {layer.bottom(), layer.scalar(params.real("min", 0)),
                               layer.scalar(params.real("max", 0))})};
}

ValueIds prelu(Layer& layer) {
  const Shape shape = layer.shape(0, 2);
  const bool is_shared = layer.params("prelu_param").flag("channel_shared", false);
  const Shape count = {is_shared ? 1 : shape[1]};
  const Tensor slopes = layer.blobs({{"slopes", count, "channels, or 1 if channel_shared"}})[0];
  const Tensor aligned = slopes.reshaped(padded_with_ones(count, shape.size() - 1));
  return {layer.apply("PRelu", {layer.bottom(), layer.constant(aligned, "slopes")})};
}

ValueIds elu(Layer& layer) {
  return unary(layer, "Elu", {{"alpha", layer.params("elu_param").real("alpha", 1)}});
}

ValueIds swish(Layer& layer) {
  const ValueId x = layer.bottom();
  const float beta = layer.params("swish_param").real("beta", 1);
  return {layer.apply("Mul", {x, layer.apply("Sigmoid", {times(layer, x, beta)})})};
}

ValueId as_float(Layer& layer, ValueId x) {
  return layer.apply("Cast", {x}, {{"to", static_cast<int64_t>(DType::Float32)}});
}

ValueIds threshold(Layer& layer) {
  const ValueId limit = layer.scalar(layer.params("threshold_param").real("threshold", 0));
  return {as_float(layer, layer.apply("Greater", {layer.bottom(), limit}))};
}

ValueIds power(Layer& layer) {
  const Params params = layer.params("power_param");
  const ValueId x = shifted(layer, params);
  const float exponent = params.real("power", 1);
  return {exponent == 1 ? x : layer.apply("Pow", {x, layer.scalar(exponent)})};
}

ValueIds exponential(Layer& layer) {
  const Params params = layer.params("exp_param");
  return {layer.apply("Exp", {times(layer, shifted(layer, params), log_of_base(params))})};
}

ValueIds logarithm(Layer& layer) {
  const Params params = layer.params("log_param");
  return {times(layer, layer.apply("Log", {shifted(layer, params)}), 1 / log_of_base(params))};
}

/// Faster R-CNN's fork can leave the scaling to inference.
ValueIds dropout(Layer& layer) {
  const Params params = layer.params("dropout_param");
  const float kept = 1 - params.real("dropout_ratio", 0.5F);
  return {times(layer, layer.bottom(), params.flag("scale_train", true) ? 1 : kept)};
}

/// ONNX would broadcast a size of 1, which Caffe refuses. Other misfits fail in ONNX too.
void refuse_broadcasting(const Layer& layer, size_t position) {
  const Shape first = layer.shape();
  const Shape other = layer.shape(position);
  bool clashes = false;
  for (size_t i = 0; i < first.size() && first.size() == other.size(); ++i) {
    clashes = clashes || (first[i] != other[i] && first[i] != 1 && other[i] != 1);
  }
  if (first != other && !clashes) {
    fail(ErrorKind::BadShape,
         "its bottoms must have one shape, but '{}' is {} and '{}' is {}; a Scale or Bias layer "
         "can broadcast",
         layer.spec().bottoms[0], to_string(first), layer.spec().bottoms[position],
         to_string(other));
  }
}

ValueIds eltwise(Layer& layer) {
  const Params params = layer.params("eltwise_param");
  const std::string_view operation = params.choice("operation", {"PROD", "SUM", "MAX"}, "SUM");
  const size_t count = layer.bottoms().size();
  std::vector<float> factors = params.reals("coeff");
  if (!factors.empty() && (factors.size() != count || operation == "PROD")) {
    fail(ErrorKind::Malformed, "'coeff' goes with SUM, once for each of its {} bottoms", count);
  }
  factors.resize(operation == "SUM" ? factors.size() : 0);
  factors.resize(count, 1);
  ValueId result = times(layer, layer.bottom(), factors[0]);
  for (size_t i = 1; i < count; ++i) {
    if (layer.knows_shape()) {
      refuse_broadcasting(layer, i);
    }
    if (operation != "SUM") {
      result = layer.apply(operation == "MAX" ? "Max" : "Mul", {result, layer.bottom(i)});
    } else if (factors[i] == -1) {
      result = layer.apply("Sub", {result, layer.bottom(i)});
    } else {
      result = layer.apply("Add", {result, times(layer, layer.bottom(i), factors[i])});
    }
  }
  return {result};
}

/// SENet's a * x + y.
ValueIds axpy(Layer& layer) {
  const Shape gates = padded_with_ones(layer.shape(), layer.shape(1).size());
  const ValueId a = gates == layer.shape() ? layer.bottom() : layer.reshape(layer.bottom(), gates);
  return {layer.apply("Add", {layer.apply("Mul", {layer.bottom(1), a}), layer.bottom(2)})};
}

ValueIds inner_product(Layer& layer) {
  const Params params = layer.params("inner_product_param");
  const Shape shape = layer.shape(0, 1);
  const size_t axis = resolve_axis(params.integer("axis", 1), shape.size());
  const int64_t outputs = params.required_size("num_output");
  const int64_t depth = element_count(sizes_between(shape, axis));
  const bool is_transposed = params.flag("transpose", false);
  std::vector<BlobSpec> expected = {{"weights", {outputs, depth}, "num_output x inputs"}};
  if (is_transposed) {
    expected = {{"weights", {depth, outputs}, "inputs x num_output"}};
  }
  if (params.flag("bias_term", true)) {
    expected.push_back({"bias", {outputs}, "num_output"});
  }
  ValueIds inputs = {layer.bottom()};
  if (shape.size() != 2 || axis != 1) {
    inputs = unary(layer, "Flatten", {{"axis", static_cast<int64_t>(axis)}});
  }
  for (const Tensor& blob : layer.blobs(expected)) {
    inputs.push_back(layer.constant(blob, inputs.size() == 1 ? "weights" : "bias"));
  }
  const ValueId rows = layer.apply("Gemm", inputs, {{"transB", int64_t{is_transposed ? 0 : 1}}});
  Shape result = sizes_between(shape, 0, axis);
  result.push_back(outputs);
  return {axis == 1 ? rows : layer.reshape(rows, result)};
}

ValueIds embed(Layer& layer) {
  const Params params = layer.params("embed_param");
  const int64_t outputs = params.required_size("num_output");
  std::vector<BlobSpec> expected = {
      {"weights", {params.required_size("input_dim"), outputs}, "input_dim x num_output"}};
  if (params.flag("bias_term", true)) {
    expected.push_back({"bias", {outputs}, "num_output"});
  }
  const Tensors blobs = layer.blobs(expected);
  const ValueId indices = unary(layer, "Cast", {{"to", static_cast<int64_t>(DType::Int64)}})[0];
  const ValueId rows = layer.apply("Gather", {layer.constant(blobs[0], "weights"), indices});
  return {blobs.size() == 1 ? rows : layer.apply("Add", {rows, layer.constant(blobs[1], "bias")})};
}

ValueIds reduction(Layer& layer) {
  const Params params = layer.params("reduction_param");
  const std::string_view operation =
      params.choice("operation", {"", "SUM", "ASUM", "SUMSQ", "MEAN"}, "SUM");
  const size_t rank = layer.shape(0, 1).size();
  const std::vector<int64_t> axes =
      nn::counting(resolve_axis(params.integer("axis", 0), rank), rank);
  Attributes attributes = {{"keepdims", int64_t{0}}};
  ValueId result = kNone;
  if (operation == "SUM") {
    result = layer.apply("ReduceSum", {layer.bottom(), layer.integers(axes)}, attributes);
  } else {
    attributes.set("axes", axes);
    const std::string_view of_squares = operation == "SUMSQ" ? "ReduceSumSquare" : "ReduceL1";
    result = unary(layer, operation == "MEAN" ? "ReduceMean" : of_squares, attributes)[0];
  }
  return {times(layer, result, params.real("coeff", 1))};
}

/// Of equal values, Caffe takes the last.
ValueId best_indices(Layer& layer, ValueId x, int64_t count, int64_t axis) {
  return as_float(
      layer, count > 1
                 ? layer.top(x, count, axis)[1]
                 : layer.apply("ArgMax", {x}, {{"axis", axis}, {"select_last_index", int64_t{1}}}));
}

ValueIds argmax(Layer& layer) {
  const Params params = layer.params("argmax_param");
  const int64_t count = params.integer("top_k", 1, 1);
  const bool gives_values = params.flag("out_max_val", false);
  if (params.has("axis")) {
    const int64_t axis = params.integer("axis", 0);
    return {gives_values ? layer.top(layer.bottom(), count, axis)[0]
                         : best_indices(layer, layer.bottom(), count, axis)};
  }
  const Shape shape = layer.shape(0, 1);
  const ValueId rows =
      layer.reshape(layer.bottom(), padded_with_ones({shape[0], 1, -1}, shape.size()));
  const ValueId indices = best_indices(layer, rows, count, 2);
  if (!gives_values) {
    return {indices};
  }
  return {layer.apply("Concat", {indices, layer.top(rows, count, 2)[0]}, {{"axis", int64_t{1}}})};
}

}  // namespace

LayerKinds arithmetic_layers() {
  return {{"AbsVal", [](Layer& layer) { return unary(layer, "Abs"); }},
          {"BNLL", [](Layer& layer) { return unary(layer, "Softplus"); }},
          {"Sigmoid", [](Layer& layer) { return unary(layer, "Sigmoid"); }},
          {"TanH", [](Layer& layer) { return unary(layer, "Tanh"); }},
          {"ReLU", relu},
          {"ReLU6", relu6},
          {"Clip", clip},
          {"PReLU", prelu},
          {"ELU", elu},
          {"Swish", swish},
          {"Threshold", threshold},
          {"Power", power},
          {"Exp", exponential},
          {"Log", logarithm},
          {"Dropout", dropout},
          {"Eltwise", eltwise, 2, LayerKind::kMany},
          {"Axpy", axpy, 3, 3},
          {"InnerProduct", inner_product},
          {"Embed", embed},
          {"Reduction", reduction},
          {"ArgMax", argmax}};
}

}  // namespace plumb::caffe
