// Layers that normalize, and the Scale and Bias that usually follow them.

#include "formats/caffe/layer.h"
#include "ops/nn/layer_rules.h"
#include "support/error.h"

namespace plumb::caffe {
namespace {

Tensor filled(int64_t count, float value) {
  return Tensor::vector(std::vector<float>(static_cast<size_t>(count), value));
}

Tensor scaled(const Tensor& values, float factor) {
  Tensor result = values.clone();
  for (float& value : result.mutable_values<float>()) {
    value *= factor;
  }
  return result;
}

ValueId mean_over(Layer& layer, ValueId x, const std::vector<int64_t>& axes) {
  return layer.apply("ReduceMean", {x}, {{"axes", axes}});
}

ValueId centred(Layer& layer, const std::vector<int64_t>& axes) {
  return layer.apply("Sub", {layer.bottom(), mean_over(layer, layer.bottom(), axes)});
}

ValueId squared(Layer& layer, ValueId x) {
  return layer.apply("Mul", {x, x});
}

ValueId plus_epsilon(Layer& layer, ValueId x, float epsilon) {
  return layer.apply("Add", {x, layer.constant(Tensor::scalar(epsilon), "eps")});
}

ValueId normalize_by_batch(Layer& layer, float epsilon) {
  layer.remark(
      "Results depend on the rest of the batch, because 'use_global_stats: false' sets the "
      "trained mean and variance aside, as it does in Caffe; it is probably left from training, "
      "in");
  std::vector<int64_t> axes = nn::counting(1, layer.shape(0, 2).size());
  axes.front() = 0;
  const ValueId x = centred(layer, axes);
  const ValueId variance = mean_over(layer, squared(layer, x), axes);
  return layer.apply("Div", {x, layer.apply("Sqrt", {plus_epsilon(layer, variance, epsilon)})});
}

/// NVIDIA's fork, and TI's after it, may add a scale and a bias, and stores plain averages where
/// BVLC's stores sums and their weight.
ValueIds batch_norm(Layer& layer) {
  constexpr float kUsualEpsilon = 1e-5F;
  const Params params = layer.params("batch_norm_param");
  const LayerWeights* stored = layer.stored_weights();
  const bool has_scale = params.flag("scale_bias", false) || params.has("scale_filler") ||
                         params.has("bias_filler") ||
                         (stored != nullptr && stored->blobs.size() == 5);
  const bool is_nvidias = has_scale || (stored != nullptr && stored->is_raw);
  const float given_epsilon = params.real("eps", kUsualEpsilon);
  const float epsilon = is_nvidias ? std::max(given_epsilon, kUsualEpsilon) : given_epsilon;
  if (!params.flag("use_global_stats", true) && !is_nvidias) {
    return {normalize_by_batch(layer, epsilon)};
  }
  const int64_t channels =
      layer.knows_shape() || stored == nullptr ? layer.shape(0, 2)[1] : stored->blobs[0].size();
  std::vector<BlobSpec> expected = {{"mean", {channels}, "channels"},
                                    {"variance", {channels}, "channels"},
                                    {"factor", {1}, "one number"}};
  if (has_scale) {
    expected.push_back({"scale", {channels}, "channels"});
    expected.push_back({"bias", {channels}, "channels"});
  }
  const Tensors blobs = layer.blobs(expected);
  const float weight = is_nvidias ? 1 : blobs[2].values<float>()[0];
  const float factor = weight == 0 ? 0 : 1 / weight;
  return {layer.apply(
      "BatchNormalization",
      {layer.bottom(), layer.constant(has_scale ? blobs[3] : filled(channels, 1), "scale"),
       layer.constant(has_scale ? blobs[4] : filled(channels, 0), "bias"),
       layer.constant(scaled(blobs[0], factor), "mean"),
       layer.constant(scaled(blobs[1], factor), "variance")},
      {{"epsilon", epsilon}})};
}

/// The axes of the first bottom that a Scale or Bias layer's operand spans.
struct Span {
  Shape sizes;
  Shape aligned;  ///< The same, shaped to broadcast.
};

Span span_of(const Layer& layer, const Params& params) {
  const Shape shape = layer.shape(0, 1);
  const int64_t given_axis = params.integer("axis", 1);
  int64_t count = params.integer("num_axes", 1, -1);
  if (layer.bottoms().size() == 2) {
    count = std::ssize(layer.shape(1));
  }
  if (count == 0) {
    return {};
  }
  const size_t axis = resolve_axis(given_axis, shape.size());
  const size_t end = count < 0 ? shape.size() : axis + static_cast<size_t>(count);
  const Shape sizes = sizes_between(shape, axis, end);
  if (layer.bottoms().size() == 2 && layer.shape(1) != sizes) {
    fail(ErrorKind::BadShape,
         "its second bottom is {}, but must match the first, {}, from 'axis' {} on",
         to_string(layer.shape(1)), to_string(shape), axis);
  }
  if (end > shape.size()) {
    fail(ErrorKind::BadShape, "'axis' {} and 'num_axes' {} reach past its bottom of {}", axis,
         count, to_string(shape));
  }
  return {sizes, padded_with_ones(sizes, shape.size() - axis)};
}

/// The second bottom if there is one, and then a blob for each role that is left.
ValueIds operands_of(Layer& layer, const Params& params, std::vector<std::string_view> roles) {
  const Span span = span_of(layer, params);
  ValueIds operands;
  if (layer.bottoms().size() == 2) {
    const ValueId given = layer.bottom(1);
    operands.push_back(span.sizes == span.aligned ? given : layer.reshape(given, span.aligned));
    roles.erase(roles.begin());
  }
  std::vector<BlobSpec> expected;
  expected.reserve(roles.size());
  for (const std::string_view role : roles) {
    expected.push_back({role, span.sizes, "num_axes sizes from 'axis' on"});
  }
  const Tensors blobs = roles.empty() ? Tensors() : layer.blobs(expected);
  for (size_t i = 0; i < blobs.size(); ++i) {
    operands.push_back(layer.constant(blobs[i].reshaped(span.aligned), roles[i]));
  }
  return operands;
}

ValueIds scale(Layer& layer) {
  const Params params = layer.params("scale_param");
  std::vector<std::string_view> roles = {"scale"};
  if (params.flag("bias_term", false)) {
    roles.emplace_back("bias");
  }
  const ValueIds operands = operands_of(layer, params, roles);
  const ValueId product = layer.apply("Mul", {layer.bottom(), operands[0]});
  return {operands.size() == 1 ? product : layer.apply("Add", {product, operands[1]})};
}

ValueIds bias(Layer& layer) {
  const ValueIds operands = operands_of(layer, layer.params("bias_param"), {"bias"});
  return {layer.apply("Add", {layer.bottom(), operands[0]})};
}

ValueIds local_response(Layer& layer) {
  const Params params = layer.params("lrn_param");
  const int64_t size = params.integer("local_size", 5, 1);
  const float alpha = params.real("alpha", 1);
  const float beta = params.real("beta", 0.75F);
  const float k = params.real("k", 1);
  if (size % 2 == 0) {
    fail(ErrorKind::Malformed, "'local_size' is {}, but must be odd", size);
  }
  const ValueId x = layer.bottom();
  if (params.choice("norm_region", {"ACROSS_CHANNELS", "WITHIN_CHANNEL"}, "") != "WITHIN_CHANNEL") {
    return {
        layer.apply("LRN", {x}, {{"size", size}, {"alpha", alpha}, {"beta", beta}, {"bias", k}})};
  }
  const ValueId energy = layer.apply("AveragePool", {squared(layer, x)},
                                     {{"kernel_shape", Shape(2, size)},
                                      {"pads", Shape(4, size / 2)},
                                      {"count_include_pad", int64_t{1}}});
  // Within a channel, Caffe adds 1 whatever `k` is.
  const ValueId base =
      layer.apply("Add", {layer.apply("Mul", {energy, layer.scalar(alpha)}), layer.scalar(1)});
  return {layer.apply("Mul", {x, layer.apply("Pow", {base, layer.scalar(-beta)})})};
}

ValueIds mean_variance(Layer& layer) {
  const Params params = layer.params("mvn_param");
  const size_t first = params.flag("across_channels", false) ? 1 : 2;
  const std::vector<int64_t> axes = nn::counting(first, layer.shape(0, first + 1).size());
  const float epsilon = params.real("eps", 1e-9F);
  const ValueId x = centred(layer, axes);
  if (!params.flag("normalize_variance", true)) {
    return {x};
  }
  const ValueId deviation = layer.apply("Sqrt", {mean_over(layer, squared(layer, x), axes)});
  return {layer.apply("Div", {x, plus_epsilon(layer, deviation, epsilon)})};
}

/// SSD's L2 normalization.
ValueIds normalize(Layer& layer) {
  const bool is_spelled_out = layer.spec().params.has("normalize_param");
  const Params params = layer.params(is_spelled_out ? "normalize_param" : "norm_param");
  const Shape shape = layer.shape(0, 2);
  const Shape count = {params.flag("channel_shared", true) ? 1 : shape[1]};
  const Tensor scales = layer.blobs({{"scale", count, "channels, or 1 if channel_shared"}})[0];
  const ValueId energy = layer.apply(
      "ReduceSumSquare", {layer.bottom()},
      {{"axes", nn::counting(1, params.flag("across_spatial", true) ? shape.size() : 2)}});
  const ValueId norm =
      layer.apply("Sqrt", {plus_epsilon(layer, energy, params.real("eps", 1e-10F))});
  const Tensor aligned = scales.reshaped(padded_with_ones(count, shape.size() - 1));
  return {layer.apply(
      "Mul", {layer.apply("Div", {layer.bottom(), norm}), layer.constant(aligned, "scale")})};
}

ValueIds softmax(Layer& layer) {
  const int64_t axis = layer.params("softmax_param").integer("axis", 1);
  return {layer.apply("Softmax", {layer.bottom()}, {{"axis", axis}})};
}

}  // namespace

LayerKinds normalization_layers() {
  return {{"BatchNorm", batch_norm}, {"Scale", scale, 1, 2}, {"Bias", bias, 1, 2},
          {"LRN", local_response},   {"MVN", mean_variance}, {"Normalize", normalize},
          {"Softmax", softmax}};
}

}  // namespace plumb::caffe
