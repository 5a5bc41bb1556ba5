#include "formats/draft/ssd.h"

#include <cmath>

#include "formats/draft/formulas.h"
#include "ops/nn/layer_rules.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::ssd {
namespace {

constexpr int64_t kMostPriors = 1 << 22;
constexpr int64_t kMostGroups = 1 << 20;

/// A negative limit is none.
int64_t at_most(int64_t limit, int64_t count) {
  return limit < 0 ? count : std::min(limit, count);
}

/// Each class of each image is a group of its own, so that `top_k` limits the candidates before
/// suppression, as it does in Caffe.
class DetectionOutput {
 public:
  DetectionOutput(GraphBuilder& graph, const Detector& detector)
      : graph_(graph),
        spec_(detector),
        box_sets_(detector.shares_location ? 1 : detector.classes),
        candidates_(at_most(detector.top_k, detector.priors)) {
    if (spec_.images * spec_.classes > kMostGroups) {
      fail(ErrorKind::Limit, "images times classes is over {}", with_commas(kMostGroups));
    }
    labels_ = nn::counting(0, static_cast<size_t>(spec_.classes));
    std::erase(labels_, spec_.background);
    if (labels_.empty() || candidates_ == 0 || spec_.keep_top_k == 0) {
      fail(ErrorKind::Malformed,
           "it can detect nothing: it needs a class beside the background, and 'top_k' and "
           "'keep_top_k' other than 0");
    }
    if (!(spec_.nms_threshold >= 0)) {
      fail(ErrorKind::Malformed, "'nms_threshold' is {}, but must not be negative",
           spec_.nms_threshold);
    }
  }

  Detections translate(ValueId offsets, ValueId all_scores, ValueId priors) {
    const ValueId all_boxes = decoded_boxes(offsets, priors);
    const ValueIds best = top(scores_by_group(all_scores), candidates_, 2);
    labelled(best[1], "top_k");
    const ValueId positions = graph_.apply("Add", {best[1], first_box_of_each_group()});
    const ValueId boxes = gather(all_boxes, positions);
    const ValueId scores = reshape(best[0], {-1});
    const ValueId kept = keep_best(suppress(boxes, best[0]), scores);
    const ValueId rows = graph_.apply(
        "Concat",
        {gather(image_and_label_of_each_group(), graph_.apply("Div", {kept, index(candidates_)})),
         reshape(gather(scores, kept), {-1, 1}),
         clipped_if(spec_.clips_after_nms, gather(reshape(boxes, {-1, 4}), kept))},
        {{"axis", int64_t{1}}});
    return {rows, graph_.apply("Shape", {kept})};
  }

 private:
  int64_t groups() const { return spec_.images * std::ssize(labels_); }
  ValueId index(int64_t value) { return graph_.constant(Tensor::scalar(value)); }
  ValueId real(float value) { return graph_.constant(Tensor::scalar(value)); }
  ValueId gather(ValueId rows, ValueId indices) { return graph_.apply("Gather", {rows, indices}); }
  ValueId product(ValueId a, ValueId b) { return graph_.apply("Mul", {a, b}); }
  ValueId first_pair(ValueId x) { return slice(x, -1, 0, 2); }
  ValueId second_pair(ValueId x) { return slice(x, -1, 2, 4); }

  ValueId labelled(ValueId id, std::string_view role) {
    spec_.label(id, role);
    return id;
  }

  ValueId reshape(ValueId x, const Shape& shape) {
    return graph_.apply("Reshape", {x, graph_.constant(Tensor::vector(shape), "shape")});
  }

  ValueId slice(ValueId x, int64_t axis, int64_t begin, int64_t end) {
    return graph_.apply(
        "Slice", {x, graph_.integers({begin}), graph_.integers({end}), graph_.integers({axis})});
  }

  ValueId transpose(ValueId x, const std::vector<int64_t>& order) {
    return graph_.apply("Transpose", {x}, {{"perm", order}});
  }

  ValueIds top(ValueId x, int64_t count, int64_t axis) {
    return graph_.apply("TopK", {x, graph_.integers({count})}, {{"axis", axis}}, 2);
  }

  ValueId pairs(ValueId a, ValueId b) {
    return graph_.apply("Concat", {a, b}, {{"axis", int64_t{-1}}});
  }

  ValueId clipped_if(bool clips, ValueId boxes) {
    return clips ? graph_.apply("Clip", {boxes, real(0), real(1)}) : boxes;
  }

  /// Row 0 of the priors is their corners, and row 1 their variances.
  ValueId prior_row(ValueId priors, int64_t row) {
    return reshape(slice(priors, 1, row, row + 1), {spec_.priors, 4});
  }

  ValueId decode_centres(ValueId offsets, ValueId corners, ValueId sizes) {
    const ValueId half_sizes = product(sizes, real(0.5F));
    const ValueId centres =
        graph_.apply("Add", {product(first_pair(offsets), sizes),
                             graph_.apply("Add", {first_pair(corners), half_sizes})});
    const ValueId reach = product(graph_.apply("Exp", {second_pair(offsets)}), half_sizes);
    const ValueId lows = graph_.apply("Sub", {centres, reach});
    return pairs(lows, graph_.apply("Add", {centres, reach}));
  }

  /// Corners, in a row for each image, set of boxes and prior.
  ValueId decoded_boxes(ValueId offsets, ValueId priors) {
    offsets =
        box_sets_ == 1
            ? reshape(offsets, {spec_.images, spec_.priors, 4})
            : transpose(reshape(offsets, {spec_.images, spec_.priors, box_sets_, 4}), {0, 2, 1, 3});
    if (!spec_.has_variance_in_offsets) {
      offsets = product(offsets, prior_row(priors, 1));
    }
    const ValueId corners = prior_row(priors, 0);
    const ValueId sizes = graph_.apply("Sub", {second_pair(corners), first_pair(corners)});
    if (spec_.code == BoxCode::CornerSize) {
      offsets = product(offsets, pairs(sizes, sizes));
    }
    const ValueId boxes = spec_.code == BoxCode::CentreSize
                              ? decode_centres(offsets, corners, sizes)
                              : graph_.apply("Add", {offsets, corners});
    return labelled(reshape(clipped_if(spec_.clips_before_nms, boxes), {-1, 4}), "boxes");
  }

  /// groups x 1 x priors.
  ValueId scores_by_group(ValueId scores) {
    scores = transpose(reshape(scores, {spec_.images, spec_.priors, spec_.classes}), {0, 2, 1});
    if (std::ssize(labels_) != spec_.classes) {
      scores = graph_.apply("Gather", {scores, graph_.integers(labels_)}, {{"axis", int64_t{1}}});
    }
    return labelled(reshape(scores, {groups(), 1, spec_.priors}), "scores");
  }

  ValueId first_box_of_each_group() {
    std::vector<int64_t> rows;
    for (int64_t image = 0; image < spec_.images; ++image) {
      for (const int64_t label : labels_) {
        rows.push_back((image * box_sets_ + label % box_sets_) * spec_.priors);
      }
    }
    return graph_.constant(Tensor::of({groups(), 1, 1}, rows));
  }

  ValueId image_and_label_of_each_group() {
    std::vector<float> rows;
    for (int64_t image = 0; image < spec_.images; ++image) {
      for (const int64_t label : labels_) {
        rows.insert(rows.end(), {static_cast<float>(image), static_cast<float>(label)});
      }
    }
    return graph_.constant(Tensor::of({groups(), 2}, rows), "labels");
  }

  /// The survivors, as positions among the candidates of all groups.
  ValueId suppress(ValueId boxes, ValueId scores) {
    ValueIds inputs = {reshape(boxes, {groups(), candidates_, 4}), scores,
                       graph_.integers({candidates_}), real(std::min(spec_.nms_threshold, 1.0F))};
    if (spec_.confidence_threshold) {
      inputs.push_back(real(*spec_.confidence_threshold));
    }
    const ValueId triples = labelled(graph_.apply("NonMaxSuppression", inputs), "nms");
    const auto column = [&](int64_t position) {
      return graph_.apply("Gather", {triples, index(position)}, {{"axis", int64_t{1}}});
    };
    const ValueId group_starts = product(column(0), index(candidates_));
    return graph_.apply("Add", {group_starts, column(2)});
  }

  /// Each image's `keep_top_k` best survivors, still in order of image, label and score. They are
  /// ranked in a table of fixed size, since not every runtime has a TopK of varying size.
  ValueId keep_best(ValueId survivors, ValueId scores) {
    constexpr float kBelowAnyScore = -1e4F;  // It fits float16.
    const int64_t per_image = std::ssize(labels_) * candidates_;
    const int64_t count = at_most(spec_.keep_top_k, per_image);
    if (count == per_image) {
      return survivors;
    }
    const ValueId vacant = real(kBelowAnyScore);
    const ValueId blank =
        graph_.apply("Expand", {vacant, graph_.integers({spec_.images * per_image})});
    const ValueId table =
        graph_.apply("ScatterElements", {blank, survivors, gather(scores, survivors)});
    const ValueIds best = top(reshape(table, {spec_.images, per_image}), count, 1);
    labelled(best[1], "keep_top_k");
    const Tensor images =
        Tensor::of({spec_.images, 1}, nn::counting(0, static_cast<size_t>(spec_.images)));
    const ValueId image_starts = product(graph_.constant(images), index(per_image));
    const ValueId positions = reshape(graph_.apply("Add", {best[1], image_starts}), {-1});
    const ValueId winners =
        graph_.apply("ScatterElements", {blank, positions, reshape(best[0], {-1})});
    const ValueId kept = graph_.apply("NonZero", {graph_.apply("Greater", {winners, vacant})});
    return gather(labelled(kept, "kept"), index(0));
  }

  GraphBuilder& graph_;
  const Detector& spec_;
  int64_t box_sets_;    ///< 1, or a set for each class.
  int64_t candidates_;  ///< In each group.
  std::vector<int64_t> labels_;
};

}  // namespace

int64_t PriorGrid::count() const {
  const int64_t total = element_count(Shape{rows, columns}) * std::ssize(boxes);
  if (total > kMostPriors) {
    fail(ErrorKind::Limit, "it makes {} priors; plumb takes up to {}", with_commas(total),
         with_commas(kMostPriors));
  }
  return total;
}

Tensor PriorGrid::priors() const {
  if (variances.size() > 1 && variances.size() != 4) {
    fail(ErrorKind::Malformed, "it has {} variances, but takes 1 or 4", variances.size());
  }
  std::vector<float> four = variances;
  four.resize(4, variances.empty() ? 0.1F : variances.front());

  const int64_t total = count();
  std::vector<float> values;
  for (int64_t cell = 0; total > 0 && cell < rows * columns; ++cell) {
    const int64_t row = cell / columns;
    const float x = (static_cast<float>(cell % columns) + offset) * step.width;
    const float y = (static_cast<float>(row) + offset) * step.height;
    for (const Size& size : boxes) {
      for (const float corner :
           {(x - size.width / 2) / image.width, (y - size.height / 2) / image.height,
            (x + size.width / 2) / image.width, (y + size.height / 2) / image.height}) {
        values.push_back(clips ? std::clamp(corner, 0.0F, 1.0F) : corner);
      }
    }
  }
  for (int64_t prior = 0; prior < total; ++prior) {
    values.insert(values.end(), four.begin(), four.end());
  }
  return Tensor::of({2, 4 * total}, values);
}

std::vector<float> oblong_ratios(std::span<const float> given, bool flips) {
  std::vector<float> ratios = {1};
  for (const float ratio : given) {
    const auto is_same = [&](float seen) { return std::abs(ratio - seen) < 1e-6F; };
    if (std::none_of(ratios.begin(), ratios.end(), is_same)) {
      ratios.push_back(ratio);
      if (flips) {
        ratios.push_back(1 / ratio);
      }
    }
  }
  ratios.erase(ratios.begin());
  return ratios;
}

Detections detect(GraphBuilder& graph, const Detector& detector, ValueId offsets, ValueId scores,
                  ValueId priors) {
  return DetectionOutput(graph, detector).translate(offsets, scores, priors);
}

}  // namespace plumb::ssd
