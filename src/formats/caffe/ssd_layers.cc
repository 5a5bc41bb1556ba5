// SSD's DetectionOutput, with Caffe's fields and its way of saying that nothing was found.

#include "formats/caffe/layer.h"
#include "formats/caffe/prior_boxes.h"
#include "formats/draft/ssd.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::caffe {
namespace {

/// Builds through a layer, which computes what follows from the constant priors.
class FoldingBuilder final : public GraphBuilder {
 public:
  explicit FoldingBuilder(Layer& layer) : GraphBuilder(kTranslationOpset), layer_(layer) {}

  DType type_of(ValueId id) const override { return layer_.graph().type_of(id); }

 private:
  ValueId add_constant(const Tensor& value, std::string_view role) override {
    return layer_.constant(value, role);
  }

  ValueIds add_node(const OpPtr& op, const ValueIds& inputs) override {
    const OpSpec& spec = op->spec();
    if (spec.output_count > 1 || op->is("Expand")) {
      return layer_.graph().apply(spec.type, inputs, spec.attributes, spec.output_count);
    }
    return {layer_.apply(spec.type, inputs, spec.attributes)};
  }

  Layer& layer_;
};

ssd::Detector read_detector(Layer& layer) {
  const Params params = layer.params("detection_output_param");
  const Params nms = params.block("nms_param");
  if (nms.real("eta", 1) != 1) {
    fail(ErrorKind::Unsupported, "ONNX has no adaptive suppression, so 'eta' must be 1");
  }
  ssd::Detector detector{
      .images = layer.shape(0, 2)[0],
      .priors = layer.shape(2, 3)[2] / 4,
      .classes = params.required_size("num_classes"),
      .background = params.integer("background_label_id", 0),
      .shares_location = params.flag("share_location", true),
      .has_variance_in_offsets = params.flag("variance_encoded_in_target", false),
      .top_k = nms.integer("top_k", -1),
      .keep_top_k = params.integer("keep_top_k", -1),
      .nms_threshold = nms.real("nms_threshold", 0.3F)};
  const std::string_view code =
      params.choice("code_type", {"", "CORNER", "CENTER_SIZE", "CORNER_SIZE"}, "CORNER");
  if (code != "CORNER") {
    detector.code = code == "CENTER_SIZE" ? ssd::BoxCode::CentreSize : ssd::BoxCode::CornerSize;
  }
  if (params.has("confidence_threshold")) {
    detector.confidence_threshold = params.real("confidence_threshold", 0);
  }
  detector.label = [&layer](ValueId id, std::string_view role) { layer.graph().label(id, role); };
  return detector;
}

void require_fitting_bottoms(const Layer& layer, const ssd::Detector& detector) {
  const int64_t priors = detector.priors;
  const int64_t box_sets = detector.shares_location ? 1 : detector.classes;
  const std::vector<std::string>& names = layer.spec().bottoms;
  const int64_t offsets = element_count(sizes_between(layer.shape(0), 1));
  const int64_t scores = element_count(sizes_between(layer.shape(1, 2), 1));
  if (layer.shape(2) != Shape{1, 2, 4 * priors} || layer.shape(1)[0] != detector.images) {
    fail(ErrorKind::BadShape,
         "its bottoms are {}, {} and {}, but must be offsets and scores for each image, and then "
         "priors of 1x2xN",
         to_string(layer.shape(0)), to_string(layer.shape(1)), to_string(layer.shape(2)));
  }
  if (offsets != priors * box_sets * 4) {
    fail(ErrorKind::BadShape, "'{}' holds {} priors, but '{}' holds offsets for {}.{}", names[2],
         with_commas(priors), names[0], with_commas(offsets / (4 * box_sets)),
         explain_prior_count(layer, 4 * box_sets));
  }
  if (scores != priors * detector.classes) {
    fail(ErrorKind::BadShape,
         "'num_classes' is {}, but '{}' holds {} scores for each of the {} priors; the "
         "background counts as a class",
         detector.classes, names[1],
         readable(static_cast<double>(scores) / static_cast<double>(priors)), with_commas(priors));
  }
}

/// With no detection at all, Caffe gives a row for each image: its index, and then -1.
ValueId or_blank_rows(Layer& layer, const ssd::Detections& found, int64_t images) {
  std::vector<float> blanks;
  for (int64_t image = 0; image < images; ++image) {
    blanks.insert(blanks.end(), {static_cast<float>(image), -1, -1, -1, -1, -1, -1});
  }
  const ValueId padded =
      layer.apply("Concat", {found.rows, layer.constant(Tensor::of({images, 7}, blanks), "blanks")},
                  {{"axis", int64_t{0}}});
  const ValueId zero = layer.integers({0});
  const ValueId end = layer.apply(
      "Where", {layer.apply("Equal", {found.count, zero}), layer.integers({images}), found.count});
  return layer.apply("Slice", {padded, zero, end, zero});
}

ValueIds detection_output(Layer& layer) {
  // A fourth bottom is only the picture to draw on.
  if (layer.bottoms().size() > 4) {
    fail(ErrorKind::Unsupported,
         "RefineDet's DetectionOutput, with five bottoms, is not supported");
  }
  const ssd::Detector detector = read_detector(layer);
  require_fitting_bottoms(layer, detector);
  FoldingBuilder builder(layer);
  const ssd::Detections found =
      ssd::detect(builder, detector, layer.bottom(0), layer.bottom(1), layer.bottom(2));
  const ValueId result = layer.apply(
      "Unsqueeze", {or_blank_rows(layer, found, detector.images), layer.integers({0, 1})});
  layer.graph().declare(result, {{1}, {1}, {.symbol = layer.spec().tops.front() + "_rows"}, {7}});
  return {result};
}

}  // namespace

LayerKinds ssd_layers() {
  return {{"PriorBox", prior_box, 2, 2}, {"DetectionOutput", detection_output, 3, 5}};
}

}  // namespace plumb::caffe
