// Layers that slide a window over their bottom.

#include <cmath>
#include <limits>

#include "formats/caffe/layer.h"
#include "support/error.h"

namespace plumb::caffe {
namespace {

/// A size for each spatial axis, from `name` given once or for each, or from STEM_h and STEM_w.
Shape per_axis(const Params& params, std::string_view name, size_t rank, int64_t least,
               std::optional<int64_t> fallback) {
  const std::string stem(name.substr(0, name.find('_')));
  Shape sizes = params.integers(name, least);
  if (params.has(stem + "_h") || params.has(stem + "_w")) {
    if (!sizes.empty()) {
      fail(ErrorKind::Malformed, "it has both '{0}' and '{1}_h' or '{1}_w'; give one form", name,
           stem);
    }
    for (const std::string& field : {stem + "_h", stem + "_w"}) {
      sizes.push_back(least == 0 ? params.integer(field, 0, 0) : params.required_size(field));
    }
  }
  if (sizes.empty()) {
    sizes = {fallback ? *fallback : params.required_size(name)};
  }
  if (sizes.size() != 1 && sizes.size() != rank) {
    fail(ErrorKind::BadShape, "'{}' has {} values, but the bottom has {} spatial axes", name,
         sizes.size(), rank);
  }
  sizes.resize(rank, int64_t{sizes.front()});
  return sizes;
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The bottom's channels; past an unsupported layer, what the weights say that they are.
int64_t input_channels(Layer& layer, int64_t groups) {
  const LayerWeights* stored = layer.stored_weights();
  if (layer.knows_shape() || stored == nullptr || stored->blobs[0].rank() != 4) {
    return layer.shape(0, 3)[1];
  }
  const Shape& shape = stored->blobs[0].shape();
  return layer.type() == "Deconvolution" ? shape[0] : shape[1] * groups;
}

/// Upsampling is often added to a trained network, with weights that a filler gives exactly.
Tensor fixed_upsampling_weights(Layer& layer, const Params& params, const Shape& shape) {
  constexpr int64_t kMostFilled = 1 << 26;
  const Params filler = params.block("weight_filler");
  const std::string kind = filler.text("type", "constant");
  const float value = filler.real("value", 0);
  params.ignore({"weight_filler"});
  const bool is_bilinear = kind == "bilinear" && shape.size() == 4 && shape[2] == shape[3];
  if ((!is_bilinear && (kind != "constant" || value == 0)) || params.flag("bias_term", true) ||
      element_count(shape) > kMostFilled || !layer.lacks_weights()) {
    return {};
  }
  layer.require_room(shape);
  const int64_t side = shape.back();
  const auto tent = [&](int64_t position) {
    const double half = std::ceil(static_cast<double>(side) / 2);
    return 1 - std::abs(static_cast<double>(position) - static_cast<double>(side - 1) / 2) / half;
  };
  Tensor weights = Tensor::uninitialized(DType::Float32, shape);
  int64_t index = 0;
  for (float& weight : weights.mutable_values<float>()) {
    weight =
        is_bilinear ? static_cast<float>(tent(index % side) * tent(index / side % side)) : value;
    ++index;
  }
  layer.remark(
      fmt::format("The .caffemodel has no weights, so the {} filler gives them, for", kind));
  return weights;
}

Tensors convolution_blobs(Layer& layer, const Params& params, int64_t groups, const Shape& kernel) {
  const int64_t outputs = params.required_size("num_output");
  const int64_t channels = input_channels(layer, groups);
  if (channels % groups != 0 || outputs % groups != 0) {
    fail(ErrorKind::BadShape,
         "'group' is {}, but must divide both the bottom's {} channels and 'num_output', {}",
         groups, channels, outputs);
  }
  std::vector<BlobSpec> expected = {{"weights", joined({outputs, channels / groups}, kernel),
                                     "num_output x channels/group x kernel"}};
  if (layer.type() == "Deconvolution") {
    expected = {{"weights", joined({channels, outputs / groups}, kernel),
                 "channels x num_output/group x kernel"}};
    if (const Tensor fixed = fixed_upsampling_weights(layer, params, expected[0].shape)) {
      return {fixed};
    }
  }
  if (params.flag("bias_term", true)) {
    expected.push_back({"bias", {outputs}, "num_output"});
  }
  return layer.blobs(expected);
}

ValueIds convolution(Layer& layer) {
  const Params params = layer.params("convolution_param");
  if (params.integer("axis", 1) != 1) {
    fail(ErrorKind::Unsupported, "a convolution's channels must be on axis 1");
  }
  const size_t rank = layer.knows_shape() ? layer.shape(0, 3).size() - 2 : 2;
  const bool is_depthwise = layer.type().find("Depthwise") != std::string::npos;
  const int64_t groups =
      is_depthwise && !params.has("group") ? layer.shape(0, 3)[1] : params.integer("group", 1, 1);
  const Shape kernel = per_axis(params, "kernel_size", rank, 1, {});
  const Shape pads = per_axis(params, "pad", rank, 0, 0);
  const Attributes attributes = {{"kernel_shape", kernel},
                                 {"strides", per_axis(params, "stride", rank, 1, 1)},
                                 {"pads", joined(pads, pads)},
                                 {"dilations", per_axis(params, "dilation", rank, 1, 1)},
                                 {"group", groups}};
  ValueIds inputs = {kNone};
  for (const Tensor& blob : convolution_blobs(layer, params, groups, kernel)) {
    inputs.push_back(layer.constant(blob, inputs.size() == 1 ? "weights" : "bias"));
  }
  ValueIds tops;
  for (const ValueId bottom : layer.bottoms()) {
    inputs.front() = bottom;
    tops.push_back(layer.apply(layer.type() == "Deconvolution" ? "ConvTranspose" : "Conv", inputs,
                               attributes));
  }
  return tops;
}

struct Pooling {
  bool is_max = true;
  Shape kernel;
  Shape strides;
  Shape pads;
  bool rounds_up = true;
};

bool has_any(const Shape& sizes) {
  return std::any_of(sizes.begin(), sizes.end(), [](int64_t size) { return size != 0; });
}

/// How far the last window on each axis reaches past the padding. It becomes padding of its own,
/// because runtimes disagree about ONNX's ceil_mode.
Shape overhangs(const Pooling& pooling, const Shape& input) {
  Shape overhangs;
  for (size_t i = 0; i < input.size(); ++i) {
    const int64_t stride = pooling.strides[i];
    const int64_t travel = input[i] + 2 * pooling.pads[i] - pooling.kernel[i];
    int64_t last_start = pooling.rounds_up ? (travel + stride - 1) / stride * stride : travel;
    if (has_any(pooling.pads) && last_start >= input[i] + pooling.pads[i]) {
      last_start -= stride;
    }
    overhangs.push_back(travel <= -stride ? 0 : std::max<int64_t>(last_start - travel, 0));
  }
  return overhangs;
}

ValueId pad(Layer& layer, ValueId x, const Shape& before, const Shape& after, float value) {
  const Shape pads = joined(joined({0, 0}, before), joined({0, 0}, after));
  return layer.apply("Pad", {x, layer.integers(pads), layer.scalar(value)});
}

ValueId pool(Layer& layer, const Pooling& pooling) {
  const Shape overhang = overhangs(pooling, sizes_between(layer.shape(), 2));
  const Shape none(overhang.size(), 0);
  ValueId x = layer.bottom();
  Shape before = pooling.pads;
  Shape after = pooling.pads;
  bool has_empty_window = false;
  for (size_t i = 0; i < after.size(); ++i) {
    if (before[i] >= pooling.kernel[i]) {
      fail(ErrorKind::Malformed, "'pad' is {}, but must be less than the kernel, {}", before[i],
           pooling.kernel[i]);
    }
    after[i] += overhang[i];
    has_empty_window = has_empty_window || after[i] >= pooling.kernel[i];
  }
  if (has_empty_window && !pooling.is_max) {
    fail(ErrorKind::BadShape,
         "its last window lies wholly outside its bottom of {}, where Caffe divides 0 by 0; add "
         "round_mode: FLOOR",
         to_string(layer.shape()));
  }
  if (has_empty_window) {
    x = pad(layer, x, before, after, std::numeric_limits<float>::lowest());
    before = after = none;
    layer.remark("A last window lies wholly outside the bottom, and gives -3.4e38 as in Caffe, in");
  } else if (!pooling.is_max && has_any(before) && has_any(overhang)) {
    // An average counts the padding, but not the overhang.
    x = pad(layer, x, before, before, 0);
    before = none;
    after = overhang;
  }
  Attributes attributes = {{"kernel_shape", pooling.kernel},
                           {"strides", pooling.strides},
                           {"pads", joined(before, after)}};
  if (!pooling.is_max) {
    attributes.set("count_include_pad", int64_t{has_any(before) ? 1 : 0});
  }
  return layer.apply(pooling.is_max ? "MaxPool" : "AveragePool", {x}, attributes);
}

bool takes_maximum(const Params& params) {
  const std::string_view method = params.choice("pool", {"MAX", "AVE", "STOCHASTIC"}, "MAX");
  if (method == "STOCHASTIC") {
    fail(ErrorKind::Unsupported, "stochastic pooling is not supported");
  }
  return method == "MAX";
}

ValueId pool_globally(Layer& layer, bool is_max) {
  return layer.apply(is_max ? "GlobalMaxPool" : "GlobalAveragePool", {layer.bottom()});
}

ValueIds pooling(Layer& layer) {
  const Params params = layer.params("pooling_param");
  const bool is_max = takes_maximum(params);
  const bool rounds_up = params.choice("round_mode", {"CEIL", "FLOOR"}, "CEIL") == "CEIL";
  const bool fork_rounds_up = params.flag("ceil_mode", true);
  if (params.flag("global_pooling", false)) {
    params.ignore({"stride", "stride_h", "stride_w"});
    if (has_any(per_axis(params, "pad", 2, 0, 0))) {
      fail(ErrorKind::Malformed, "global pooling takes no 'pad'");
    }
    return {pool_globally(layer, is_max)};
  }
  const size_t rank = layer.shape(0, 3).size() - 2;
  return {pool(layer, {is_max, per_axis(params, "kernel_size", rank, 1, {}),
                       per_axis(params, "stride", rank, 1, 1), per_axis(params, "pad", rank, 0, 0),
                       rounds_up && fork_rounds_up})};
}

ValueIds pyramid_pooling(Layer& layer) {
  const Params params = layer.params("spp_param");
  const int64_t levels = params.required_size("pyramid_height");
  const bool is_max = takes_maximum(params);
  const Shape sides = sizes_between(layer.shape(0, 4), 2);
  if (levels == 1) {
    return {pool_globally(layer, is_max)};
  }
  ValueIds parts;
  // A huge height cannot make this loop long: it fails once the bins outnumber the pixels.
  for (int64_t bins = 1; std::ssize(parts) < levels; bins *= 2) {
    Pooling level{.is_max = is_max};
    for (const int64_t side : sides) {
      level.kernel.push_back((side + bins - 1) / bins);
      level.pads.push_back((level.kernel.back() * bins - side + 1) / 2);
    }
    level.strides = level.kernel;
    parts.push_back(layer.apply("Flatten", {pool(layer, level)}));
  }
  return {layer.apply("Concat", parts, {{"axis", int64_t{1}}})};
}

ValueIds roi_pooling(Layer& layer) {
  const Params params = layer.params("roi_pooling_param");
  const Shape size = {params.required_size("pooled_h"), params.required_size("pooled_w")};
  return {
      layer.apply("MaxRoiPool", {layer.bottom(), layer.reshape(layer.bottom(1), {-1, 5})},
                  {{"pooled_shape", size}, {"spatial_scale", params.real("spatial_scale", 1)}})};
}

}  // namespace

LayerKinds window_layers() {
  return {{"Convolution", convolution, 1, LayerKind::kMany},
          {"Deconvolution", convolution, 1, LayerKind::kMany},
          {"ConvolutionDepthwise", convolution},
          {"DepthwiseConvolution", convolution},
          {"Pooling", pooling},
          {"SPP", pyramid_pooling},
          {"ROIPooling", roi_pooling, 2, 2}};
}

}  // namespace plumb::caffe
