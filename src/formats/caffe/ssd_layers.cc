// SSD's DetectionOutput in standard operators. Each class of each image is a group of its own, so
// that `top_k` limits the candidates before suppression, as it does in Caffe.

#include "formats/caffe/layer.h"
#include "formats/caffe/prior_boxes.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::caffe {
namespace {

constexpr int64_t kMostGroups = 1 << 20;

class DetectionOutput {
 public:
  explicit DetectionOutput(Layer& layer)
      : layer_(layer),
        params_(layer.params("detection_output_param")),
        nms_(params_.block("nms_param")),
        images_(layer.shape(0, 2)[0]),
        priors_(layer.shape(2, 3)[2] / 4),
        classes_(params_.required_size("num_classes")),
        box_sets_(params_.flag("share_location", true) ? 1 : classes_),
        candidates_(at_most(nms_.integer("top_k", -1), priors_)) {
    require_fitting_bottoms();
    const int64_t background = params_.integer("background_label_id", 0);
    for (int64_t label = 0; label < classes_; ++label) {
      if (label != background) {
        labels_.push_back(label);
      }
    }
    if (labels_.empty() || candidates_ == 0 || params_.integer("keep_top_k", -1) == 0) {
      fail(ErrorKind::Malformed,
           "it can detect nothing: it needs a class beside the background, and 'top_k' and "
           "'keep_top_k' other than 0");
    }
    if (nms_.real("eta", 1) != 1) {
      fail(ErrorKind::Unsupported, "ONNX has no adaptive suppression, so 'eta' must be 1");
    }
  }

  ValueId translate() {
    const ValueId all_boxes = decoded_boxes();
    const ValueIds best = layer_.top(scores_by_group(), candidates_, 2);
    layer_.graph().label(best[1], "top_k");
    const ValueId positions = layer_.apply("Add", {best[1], first_box_of_each_group()});
    const ValueId boxes = gather(all_boxes, positions);
    const ValueId scores = layer_.reshape(best[0], {-1});
    const ValueId kept = keep_best(suppress(boxes, best[0]), scores);
    const ValueId rows = layer_.apply(
        "Concat",
        {gather(image_and_label_of_each_group(), layer_.apply("Div", {kept, index(candidates_)})),
         layer_.reshape(gather(scores, kept), {-1, 1}),
         gather(layer_.reshape(boxes, {-1, 4}), kept)},
        {{"axis", int64_t{1}}});
    const ValueId result =
        layer_.apply("Unsqueeze", {or_blank_rows(rows, kept), layer_.integers({0, 1})});
    layer_.graph().declare(result, {{1}, {1}, {.symbol = detections_symbol()}, {7}});
    return result;
  }

 private:
  /// A negative limit is none.
  static int64_t at_most(int64_t limit, int64_t count) {
    return limit < 0 ? count : std::min(limit, count);
  }

  std::string detections_symbol() const { return layer_.spec().tops.front() + "_rows"; }
  int64_t groups() const { return images_ * std::ssize(labels_); }
  ValueId index(int64_t value) { return layer_.constant(Tensor::scalar(value)); }
  ValueId gather(ValueId rows, ValueId indices) { return layer_.apply("Gather", {rows, indices}); }

  void require_fitting_bottoms() const {
    const std::vector<std::string>& names = layer_.spec().bottoms;
    const int64_t offsets = element_count(sizes_between(layer_.shape(0), 1));
    const int64_t scores = element_count(sizes_between(layer_.shape(1, 2), 1));
    if (layer_.shape(2) != Shape{1, 2, 4 * priors_} || layer_.shape(1)[0] != images_) {
      fail(ErrorKind::BadShape,
           "its bottoms are {}, {} and {}, but must be offsets and scores for each image, and then "
           "priors of 1x2xN",
           to_string(layer_.shape(0)), to_string(layer_.shape(1)), to_string(layer_.shape(2)));
    }
    if (offsets != priors_ * box_sets_ * 4) {
      fail(ErrorKind::BadShape, "'{}' holds {} priors, but '{}' holds offsets for {}.{}", names[2],
           with_commas(priors_), names[0], with_commas(offsets / (4 * box_sets_)),
           explain_prior_count(layer_, 4 * box_sets_));
    }
    if (scores != priors_ * classes_) {
      fail(ErrorKind::BadShape,
           "'num_classes' is {}, but '{}' holds {} scores for each of the {} priors; the "
           "background counts as a class",
           classes_, names[1], readable(static_cast<double>(scores) / static_cast<double>(priors_)),
           with_commas(priors_));
    }
    if (images_ * classes_ > kMostGroups) {
      fail(ErrorKind::Limit, "images times classes is over {}", with_commas(kMostGroups));
    }
  }

  /// Row 0 of the priors is their corners, and row 1 their variances.
  ValueId prior_row(int64_t row) {
    return layer_.reshape(layer_.slice(layer_.bottom(2), 1, row, row + 1), {priors_, 4});
  }

  ValueId first_pair(ValueId x) { return layer_.slice(x, -1, 0, 2); }
  ValueId second_pair(ValueId x) { return layer_.slice(x, -1, 2, 4); }
  ValueId product(ValueId a, ValueId b) { return layer_.apply("Mul", {a, b}); }
  ValueId pairs(ValueId a, ValueId b) {
    return layer_.apply("Concat", {a, b}, {{"axis", int64_t{-1}}});
  }

  ValueId decode_centres(ValueId offsets, ValueId corners, ValueId sizes) {
    const ValueId half_sizes = product(sizes, layer_.scalar(0.5F));
    const ValueId centres =
        layer_.apply("Add", {product(first_pair(offsets), sizes),
                             layer_.apply("Add", {first_pair(corners), half_sizes})});
    const ValueId reach = product(layer_.apply("Exp", {second_pair(offsets)}), half_sizes);
    const ValueId lows = layer_.apply("Sub", {centres, reach});
    return pairs(lows, layer_.apply("Add", {centres, reach}));
  }

  /// Corners, in a row for each image, set of boxes and prior.
  ValueId decoded_boxes() {
    ValueId offsets =
        box_sets_ == 1
            ? layer_.reshape(layer_.bottom(), {images_, priors_, 4})
            : layer_.transpose(layer_.reshape(layer_.bottom(), {images_, priors_, box_sets_, 4}),
                               {0, 2, 1, 3});
    if (!params_.flag("variance_encoded_in_target", false)) {
      offsets = product(offsets, prior_row(1));
    }
    const ValueId corners = prior_row(0);
    const ValueId sizes = layer_.apply("Sub", {second_pair(corners), first_pair(corners)});
    const std::string_view code =
        params_.choice("code_type", {"", "CORNER", "CENTER_SIZE", "CORNER_SIZE"}, "CORNER");
    if (code == "CORNER_SIZE") {
      offsets = product(offsets, pairs(sizes, sizes));
    }
    const ValueId boxes = code == "CENTER_SIZE" ? decode_centres(offsets, corners, sizes)
                                                : layer_.apply("Add", {offsets, corners});
    return layer_.graph().label(layer_.reshape(boxes, {-1, 4}), "boxes");
  }

  /// groups x 1 x priors.
  ValueId scores_by_group() {
    ValueId scores =
        layer_.transpose(layer_.reshape(layer_.bottom(1), {images_, priors_, classes_}), {0, 2, 1});
    if (std::ssize(labels_) != classes_) {
      scores = layer_.apply("Gather", {scores, layer_.integers(labels_)}, {{"axis", int64_t{1}}});
    }
    return layer_.graph().label(layer_.reshape(scores, {groups(), 1, priors_}), "scores");
  }

  ValueId first_box_of_each_group() {
    std::vector<int64_t> rows;
    for (int64_t image = 0; image < images_; ++image) {
      for (const int64_t label : labels_) {
        rows.push_back((image * box_sets_ + label % box_sets_) * priors_);
      }
    }
    return layer_.constant(Tensor::of({groups(), 1, 1}, rows));
  }

  ValueId image_and_label_of_each_group() {
    std::vector<float> rows;
    for (int64_t image = 0; image < images_; ++image) {
      for (const int64_t label : labels_) {
        rows.insert(rows.end(), {static_cast<float>(image), static_cast<float>(label)});
      }
    }
    return layer_.constant(Tensor::of({groups(), 2}, rows), "labels");
  }

  /// The survivors, as positions among the candidates of all groups.
  ValueId suppress(ValueId boxes, ValueId scores) {
    const float overlap = nms_.real("nms_threshold", 0.3F);
    if (overlap < 0) {
      fail(ErrorKind::Malformed, "'nms_threshold' is {}, but must not be negative", overlap);
    }
    ValueIds inputs = {layer_.reshape(boxes, {groups(), candidates_, 4}), scores,
                       layer_.integers({candidates_}), layer_.scalar(std::min(overlap, 1.0F))};
    if (params_.has("confidence_threshold")) {
      inputs.push_back(layer_.scalar(params_.real("confidence_threshold", 0)));
    }
    const ValueId triples = layer_.graph().label(layer_.apply("NonMaxSuppression", inputs), "nms");
    const auto column = [&](int64_t position) {
      return layer_.apply("Gather", {triples, index(position)}, {{"axis", int64_t{1}}});
    };
    const ValueId group_starts = product(column(0), index(candidates_));
    return layer_.apply("Add", {group_starts, column(2)});
  }

  /// Each image's `keep_top_k` best survivors, still in order of image, label and score. They are
  /// ranked in a table of fixed size, since not every runtime has a TopK of varying size.
  ValueId keep_best(ValueId survivors, ValueId scores) {
    constexpr float kBelowAnyScore = -1e4F;  // It fits float16.
    const int64_t per_image = std::ssize(labels_) * candidates_;
    const int64_t count = at_most(params_.integer("keep_top_k", -1), per_image);
    if (count == per_image) {
      return survivors;
    }
    const ValueId vacant = layer_.scalar(kBelowAnyScore);
    const ValueId blank =
        layer_.graph().apply("Expand", {vacant, layer_.integers({images_ * per_image})});
    const ValueId table =
        layer_.apply("ScatterElements", {blank, survivors, gather(scores, survivors)});
    const ValueIds best = layer_.top(layer_.reshape(table, {images_, per_image}), count, 1);
    layer_.graph().label(best[1], "keep_top_k");
    const ValueId image_starts = product(
        layer_.constant(Tensor::of({images_, 1}, axes_between(0, static_cast<size_t>(images_)))),
        index(per_image));
    const ValueId positions = layer_.reshape(layer_.apply("Add", {best[1], image_starts}), {-1});
    const ValueId winners =
        layer_.apply("ScatterElements", {blank, positions, layer_.reshape(best[0], {-1})});
    const ValueId kept = layer_.apply("NonZero", {layer_.apply("Greater", {winners, vacant})});
    return gather(layer_.graph().label(kept, "kept"), index(0));
  }

  /// With no detection at all, Caffe gives a row for each image: its index, and then -1.
  ValueId or_blank_rows(ValueId rows, ValueId kept) {
    std::vector<float> blanks;
    for (int64_t image = 0; image < images_; ++image) {
      blanks.insert(blanks.end(), {static_cast<float>(image), -1, -1, -1, -1, -1, -1});
    }
    const ValueId padded =
        layer_.apply("Concat", {rows, layer_.constant(Tensor::of({images_, 7}, blanks), "blanks")},
                     {{"axis", int64_t{0}}});
    const ValueId count = layer_.apply("Shape", {kept});
    const ValueId zero = layer_.integers({0});
    const ValueId end = layer_.apply(
        "Where", {layer_.apply("Equal", {count, zero}), layer_.integers({images_}), count});
    return layer_.apply("Slice", {padded, zero, end, zero});
  }

  Layer& layer_;
  Params params_;
  Params nms_;
  int64_t images_;
  int64_t priors_;
  int64_t classes_;
  int64_t box_sets_;    ///< 1, or a set for each class.
  int64_t candidates_;  ///< In each group.
  std::vector<int64_t> labels_;
};

ValueIds detection_output(Layer& layer) {
  // A fourth bottom is only the picture to draw on.
  if (layer.bottoms().size() > 4) {
    fail(ErrorKind::Unsupported,
         "RefineDet's DetectionOutput, with five bottoms, is not supported");
  }
  return {DetectionOutput(layer).translate()};
}

}  // namespace

LayerKinds ssd_layers() {
  return {{"PriorBox", prior_box, 2, 2}, {"DetectionOutput", detection_output, 3, 5}};
}

}  // namespace plumb::caffe
