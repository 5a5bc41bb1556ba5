// Biases, normalizations, pools and resizes.

#include <numeric>

#include "formats/tensorflow/window.h"
#include "support/error.h"

namespace plumb::tensorflow {
namespace {

constexpr size_t kImageRank = 4;

/// One value for each channel, shaped to broadcast over a tensor that has its channels first.
ValueId per_channel(Draft& draft, ValueId values, size_t rank) {
  std::vector<int64_t> axes(std::max<size_t>(rank, 2) - 2);
  std::iota(axes.begin(), axes.end(), 1);
  return draft.unsqueeze(values, axes);
}

Edges bias_add(Step& step) {
  Draft& draft = step.draft();
  if (has_channels_last(step)) {
    const Aligned inputs = align(step, step.edges(0, 2));
    return {{draft.apply("Add", inputs.ids), inputs.is_moved}};
  }
  const ValueId bias = per_channel(draft, step.plain(1), step.require_rank(step.edge(0)));
  return {draft.apply("Add", {step.plain(0), bias})};
}

/// Normalizes by the statistics of `x` itself. Keras spells layer and instance normalization so.
ValueId normalized_by_batch(Step& step, ValueId x, size_t rank, float epsilon) {
  Draft& draft = step.draft();
  std::vector<int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + 1);
  const auto mean = [&](ValueId of) {
    return draft.apply("ReduceMean", {of}, {{"axes", axes}, {"keepdims", int64_t{1}}});
  };
  const ValueId wide = draft.cast(x, draft[step.plain(1)].dtype);
  const ValueId centred = draft.apply("Sub", {wide, mean(wide)});
  const ValueId variance = mean(draft.apply("Mul", {centred, centred}));
  const ValueId deviation =
      draft.apply("Sqrt", {draft.apply("Add", {variance, draft.scalar(epsilon, wide)})});
  const ValueId scaled = draft.apply(
      "Mul", {draft.apply("Div", {centred, deviation}), per_channel(draft, step.plain(1), rank)});
  const ValueId y = draft.apply("Add", {scaled, per_channel(draft, step.plain(2), rank)});
  return draft.cast(y, draft[x].dtype);
}

Edges fused_batch_norm(Step& step) {
  Draft& draft = step.draft();
  step.ignore("exponential_avg_factor");  // It only updates the running statistics.
  const bool is_last = has_channels_last(step);
  const size_t rank = step.get<std::string>("data_format", "NHWC").size();
  const ValueId x = is_last ? step.moved_value(step.edge(0), rank) : step.plain(0);
  const ValueIds inputs = {x, step.plain(1), step.plain(2), step.plain(3), step.plain(4)};
  const auto epsilon = step.get<float>("epsilon", 1e-4F);
  if (step.flag("is_training", true)) {
    return {{normalized_by_batch(step, x, rank, epsilon), is_last}};
  }
  return {{draft.apply("BatchNormalization", inputs, {{"epsilon", epsilon}}), is_last},
          inputs[3],
          inputs[4]};
}

/// The batch normalization of TensorFlow's first releases.
Edges global_batch_norm(Step& step) {
  Draft& draft = step.draft();
  ValueId scale = step.plain(4);
  if (step.require<int64_t>("scale_after_normalization") == 0) {
    scale = draft.apply("Expand", {draft.scalar(1, scale), draft.apply("Shape", {scale})});
  }
  const ValueId x = step.moved_value(step.edge(0), kImageRank);
  return {
      {draft.apply("BatchNormalization", {x, scale, step.plain(3), step.plain(1), step.plain(2)},
                   {{"epsilon", step.require<float>("variance_epsilon")}}),
       true}};
}

Edges local_response_norm(Step& step) {
  const int64_t size = 2 * element_count(Shape{step.get<int64_t>("depth_radius", 5)}) + 1;
  // ONNX divides alpha by the size of the window, and TensorFlow does not.
  const Attributes attributes = {{"size", size},
                                 {"alpha", step.get<float>("alpha", 1) * static_cast<float>(size)},
                                 {"beta", step.get<float>("beta", 0.5F)},
                                 {"bias", step.get<float>("bias", 1)}};
  return {
      {step.draft().apply("LRN", {step.moved_value(step.edge(0), kImageRank)}, attributes), true}};
}

Edges pool(Step& step) {
  WindowSpec window(step, step.type().ends_with("3D") ? 3 : 2);
  const auto list = [&](size_t input, std::string_view name) {
    return window.spatial(name, step.type() == "MaxPoolV2"
                                    ? step.require_constant(input, name).to_int64s()
                                    : step.require<Shape>(name));
  };
  window.kernel = list(1, "ksize");
  window.strides = list(2, "strides");
  const ValueId x = window.input(step, step.edge(0));
  const std::string_view type = step.type().starts_with("Max") ? "MaxPool" : "AveragePool";
  return {
      {step.draft().apply(type, {x}, window.attributes(step.draft()[x])), window.is_channels_last}};
}

Edges move_blocks(Step& step) {
  const bool is_last = has_channels_last(step);
  const ValueId x = is_last ? step.moved_value(step.edge(0), kImageRank) : step.plain(0);
  return {
      {step.draft().apply(step.type(), {x}, {{"blocksize", step.require<int64_t>("block_size")}}),
       is_last}};
}

/// The factors by which `x` grows to `size`, if they are known and whole. Unlike sizes, they say
/// nothing about the batch.
Tensor whole_factors(const Facts& x, const Tensor& size) {
  if (size.shape() != Shape{2}) {
    return {};
  }
  std::vector<float> factors = {1, 1};
  for (const int64_t wanted : size.to_int64s()) {
    const int64_t given = x.size(std::ssize(factors));
    constexpr int64_t kLargestExact = 1 << 24;
    if (given <= 0 || wanted <= 0 || wanted > kLargestExact || wanted % given != 0) {
      return {};
    }
    const int64_t factor = wanted / given;
    factors.push_back(static_cast<float>(factor));
  }
  return Tensor::vector(factors);
}

Edges resize(Step& step) {
  Draft& draft = step.draft();
  const bool aligns = step.flag("align_corners");
  const bool centres = step.flag("half_pixel_centers");
  if (aligns && centres) {
    fail(ErrorKind::Malformed, "'align_corners' and 'half_pixel_centers' cannot both be set");
  }
  const std::string unaligned = centres ? "half_pixel" : "asymmetric";
  Attributes attributes = {
      {"coordinate_transformation_mode", aligns ? "align_corners" : unaligned}};
  ValueId x = step.moved_value(step.edge(0), kImageRank);
  if (step.type() == "ResizeBilinear") {
    attributes.set("mode", std::string("linear"));
    x = draft.cast(x, DType::Float32);
  } else {
    attributes.set("mode", std::string("nearest"));
    attributes.set("nearest_mode", std::string(aligns || centres ? "round_prefer_ceil" : "floor"));
  }
  if (const Tensor factors = whole_factors(draft[x], step.constant(1))) {
    return {{draft.apply("Resize", {x, kNone, draft.constant(factors)}, attributes), true}};
  }
  const ValueId sizes =
      draft.concat({draft.pick(draft.apply("Shape", {x}), {0, 1}), step.indices(1)});
  return {{draft.apply("Resize", {x, kNone, kNone, sizes}, attributes), true}};
}

}  // namespace

void add_layer_rules(Rules& rules) {
  rules["AvgPool"] = rules["AvgPool3D"] = pool;
  rules["MaxPool"] = rules["MaxPool3D"] = rules["MaxPoolV2"] = pool;
  rules["BatchNormWithGlobalNormalization"] = global_batch_norm;
  rules["BiasAdd"] = rules["BiasAddV1"] = bias_add;
  rules["DepthToSpace"] = rules["SpaceToDepth"] = move_blocks;
  rules["FusedBatchNorm"] = rules["FusedBatchNormV2"] = rules["FusedBatchNormV3"] =
      fused_batch_norm;
  rules["LRN"] = local_response_norm;
  rules["ResizeBilinear"] = rules["ResizeNearestNeighbor"] = resize;
}

}  // namespace plumb::tensorflow
