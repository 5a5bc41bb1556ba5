// Prior boxes, DetectionOutput, suppression and RoI pooling.

#include <cmath>

#include "formats/draft/ssd.h"
#include "formats/openvino/layer.h"
#include "ops/trace.h"
#include "support/error.h"

namespace plumb::openvino {
namespace {

std::vector<float> positive_reals(const Layer& layer, const char* name) {
  constexpr size_t kMostListed = 256;
  std::vector<float> values = layer.reals(name);
  if (values.size() > kMostListed ||
      std::any_of(values.begin(), values.end(), [](float x) { return !(x > 0); })) {
    fail(ErrorKind::Malformed, "'{}' must be at most {} positive numbers", name, kMostListed);
  }
  return values;
}

std::vector<ssd::Size> clustered_boxes(const Layer& layer) {
  const std::vector<float> widths = positive_reals(layer, "width");
  const std::vector<float> heights = positive_reals(layer, "height");
  if (widths.size() != heights.size()) {
    fail(ErrorKind::Malformed, "it has {} widths, but {} heights", widths.size(), heights.size());
  }
  std::vector<ssd::Size> boxes(widths.size());
  std::transform(widths.begin(), widths.end(), heights.begin(), boxes.begin(),
                 [](float width, float height) {
                   return ssd::Size{width, height};
                 });
  return boxes;
}

std::vector<ssd::Size> boxes_by_ratio(const Layer& layer) {
  if (!layer.flag("scale_all_sizes", true)) {
    layer.refuse("scale_all_sizes");
  }
  if (!layer.reals("fixed_size").empty()) {
    layer.refuse("fixed_size");
  }
  const std::vector<float> least = positive_reals(layer, "min_size");
  const std::vector<float> most = positive_reals(layer, "max_size");
  const std::vector<float> ratios =
      ssd::oblong_ratios(positive_reals(layer, "aspect_ratio"), layer.flag("flip"));
  std::vector<ssd::Size> boxes;
  for (size_t i = 0; i < least.size(); ++i) {
    const auto first = static_cast<ptrdiff_t>(boxes.size());
    boxes.push_back({least[i], least[i]});
    for (const float ratio : ratios) {
      boxes.push_back({least[i] * std::sqrt(ratio), least[i] / std::sqrt(ratio)});
    }
    if (i < most.size()) {
      const float between = std::sqrt(least[i] * most[i]);
      boxes.insert(
          layer.flag("min_max_aspect_ratios_order", true) ? boxes.begin() + first + 1 : boxes.end(),
          {between, between});
    }
  }
  return boxes;
}

ValueIds prior_boxes(Layer& layer) {
  const Shape map =
      layer.constant(0, "sizes; convert the model with a fixed input shape").to_int64s();
  const Shape image =
      layer.constant(1, "sizes; convert the model with a fixed input shape").to_int64s();
  if (map.size() != 2 || image.size() != 2) {
    fail(ErrorKind::BadShape, "each of its inputs must be a height and a width");
  }
  const bool is_clustered = layer.type() == "PriorBoxClustered";
  ssd::PriorGrid grid{.rows = map[0], .columns = map[1]};
  grid.image = {static_cast<float>(image[1]), static_cast<float>(image[0])};
  grid.boxes = is_clustered ? clustered_boxes(layer) : boxes_by_ratio(layer);
  grid.offset = static_cast<float>(layer.real("offset"));
  grid.clips = layer.flag("clip");
  grid.variances = positive_reals(layer, "variance");
  const auto step = [&](const char* name) {
    const double own = is_clustered ? layer.real(name, 0) : 0;
    return static_cast<float>(own != 0 ? own : layer.real("step", 0));
  };
  grid.step = {step("step_w"), step("step_h")};
  if (grid.step.width == 0 && grid.step.height == 0) {
    grid.step = {grid.image.width / static_cast<float>(map[1]),
                 grid.image.height / static_cast<float>(map[0])};
    grid.offset = is_clustered ? grid.offset : 0.5F;
  }
  Reading& reading = layer.scope().reading();
  reading.constant_bytes +=
      require_within(reading.options.limits, DType::Float32, {8, grid.count()});
  reading.options.limits.require_memory(reading.constant_bytes, "the constants up to here");
  return {layer.draft().constant(grid.priors())};
}

ssd::Detector read_detector(const Layer& layer) {
  if (layer.has(3)) {
    fail(ErrorKind::Unsupported, "RefineDet's DetectionOutput, with five inputs, is not supported");
  }
  if (layer.flag("decrease_label_id")) {
    layer.refuse("decrease_label_id");
  }
  if (!layer.flag("normalized")) {
    layer.refuse("normalized");
  }
  const Shape& offsets = layer.fixed_shape(0, "offsets");
  const Shape& scores = layer.fixed_shape(1, "scores");
  const Shape& priors = layer.fixed_shape(2, "priors");
  ssd::Detector detector{
      .background = layer.integer("background_label_id", 0),
      .shares_location = layer.flag("share_location", true),
      .has_variance_in_offsets = layer.flag("variance_encoded_in_target"),
      .clips_before_nms = layer.flag("clip_before_nms"),
      .clips_after_nms = layer.flag("clip_after_nms"),
      .top_k = layer.integer("top_k", -1),
      .keep_top_k = layer.integers("keep_top_k", {-1}).front(),
      .nms_threshold = static_cast<float>(layer.real("nms_threshold")),
      .confidence_threshold = static_cast<float>(layer.real("confidence_threshold", 0))};
  if (priors.size() == 3 && priors[0] == 1 && priors[2] >= 4 && scores.size() == 2) {
    detector.images = scores[0];
    detector.priors = priors[2] / 4;
    detector.classes = scores[1] / detector.priors;
  }
  const int64_t box_sets = detector.shares_location ? 1 : detector.classes;
  if (detector.images * detector.classes == 0 || scores[1] != detector.priors * detector.classes ||
      offsets != Shape{detector.images, 4 * detector.priors * box_sets}) {
    fail(ErrorKind::BadShape,
         "its offsets are {}, its scores {} and its priors {}, which do not fit each other",
         to_string(offsets), to_string(scores), to_string(priors));
  }
  detector.code = layer.word("code_type", "corner").ends_with("center_size")
                      ? ssd::BoxCode::CentreSize
                      : ssd::BoxCode::Corner;
  return detector;
}

/// The result has a fixed number of rows. After the detections comes one that begins with -1, and
/// then zeros.
ValueIds detection_output(Layer& layer) {
  constexpr int64_t kColumns = 7;
  Draft& draft = layer.draft();
  ssd::Detector detector = read_detector(layer);
  detector.label = [&](ValueId id, std::string_view role) {
    draft.name(id, fmt::format("{}/{}", layer.def().name, role), false);
  };
  const ssd::Detections found =
      ssd::detect(draft, detector, layer.input(0), layer.input(1), layer.input(2));
  const int64_t of_a_class = detector.top_k > 0 ? detector.top_k : detector.priors;
  const int64_t count =
      element_count(detector.keep_top_k > 0 ? Shape{detector.images, detector.keep_top_k}
                                            : Shape{detector.images, of_a_class, detector.classes});
  require_within(layer.scope().reading().options.limits, DType::Float32, {count, kColumns});
  Tensor ending(DType::Float32, {count, kColumns});
  ending.mutable_values<float>()[0] = -1;
  const ValueId rows =
      draft.apply("Slice", {draft.concat({found.rows, draft.constant(ending, "ending")}),
                            draft.integers({0}), draft.integers({count})});
  return {draft.reshape(rows, {1, 1, count, kColumns})};
}

ValueIds non_max_suppression(Layer& layer) {
  constexpr size_t kSoftSigma = 5;
  Draft& draft = layer.draft();
  if (layer.version() < 5 ||
      (layer.has(kSoftSigma) && layer.constant(kSoftSigma, "sigma").to_double() != 0)) {
    fail(ErrorKind::Unsupported, "{} is supported from opset5 on, and without soft suppression",
         layer.type());
  }
  const auto single = [&](size_t input, DType dtype) {
    return layer.has(input) ? draft.reshape(draft.cast(layer.input(input), dtype), {1})
                            : draft.constant(Tensor(dtype, {1}));
  };
  const ValueId scores = layer.input(1);
  ValueId rows = draft.apply(
      "NonMaxSuppression",
      {layer.input(0), scores, single(2, DType::Int64), single(3, DType::Float32),
       single(4, DType::Float32)},
      {{"center_point_box", int64_t{layer.word("box_encoding", "corner") == "center" ? 1 : 0}}});
  draft.demand(rows, {kOpen, 3});
  const ValueId count = draft.pick(draft.apply("Shape", {rows}), {0});
  if (layer.flag("sort_result_descending", true)) {
    rows = draft.apply(
        "Gather",
        {rows, draft.apply("TopK", {draft.apply("GatherND", {scores, rows}), count}, {}, 2)[1]});
  }
  const ValueId places =
      draft.cast(draft.apply("Gather", {rows, draft.integers({0, 1})}, {{"axis", int64_t{1}}}),
                 DType::Float32);
  const DType dtype = layer.element_type("output_type", "i64");
  return {draft.cast(rows, dtype),
          draft.concat({places, draft.unsqueeze(draft.apply("GatherND", {scores, rows}), {1})}, 1),
          draft.cast(count, dtype)};
}

ValueIds roi_align(Layer& layer) {
  const std::string placing = layer.word("aligned_mode", "asymmetric");
  // ONNX's half_pixel is OpenVINO's half_pixel_for_nn.
  const ValueId regions = placing == "half_pixel"
                              ? with_scalar(layer.draft(), "Add", layer.input(1), 0.5)
                              : layer.input(1);
  if (layer.word("mode") != "avg") {
    layer.refuse("mode");  // ONNX takes the maximum before it interpolates, and OpenVINO after.
  }
  return {layer.draft().apply(
      "RoiAlign", {layer.input(0), regions, layer.indices(2)},
      {{"output_height", layer.integer("pooled_h")},
       {"output_width", layer.integer("pooled_w")},
       {"sampling_ratio", layer.integer("sampling_ratio")},
       {"spatial_scale", static_cast<float>(layer.real("spatial_scale"))},
       {"coordinate_transformation_mode",
        std::string(placing == "asymmetric" ? "output_half_pixel" : "half_pixel")}})};
}

}  // namespace

void add_detection_rules(Rules& rules) {
  rules["DetectionOutput"] = detection_output;
  rules["NonMaxSuppression"] = non_max_suppression;
  rules["PriorBox"] = rules["PriorBoxClustered"] = prior_boxes;
  rules["ROIAlign"] = roi_align;
}

}  // namespace plumb::openvino
