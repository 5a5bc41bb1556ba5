// TFLite_Detection_PostProcess, with which the Object Detection API's SSD models end, and plain
// suppression.

#include <flatbuffers/flexbuffers.h>

#include <cmath>

#include "formats/draft/formulas.h"
#include "formats/tflite/operator.h"
#include "support/error.h"

namespace plumb::tflite {
namespace {

struct PostProcessOptions {
  int64_t most_boxes = 0;
  int64_t most_of_a_class = 0;
  int64_t classes = 0;
  bool suppresses_by_class = false;  ///< Otherwise each box has only its best class.
  float least_score = 0;
  float most_overlap = 0;
  std::vector<float> divisors;  ///< Of the offsets: y, x, height and width.
};

PostProcessOptions read_options(const Operator& op) {
  constexpr int64_t kMostBoxes = 1 << 16;
  constexpr int64_t kUsualMostOfAClass = 100;
  // A copy, since the verifier and the reader expect more alignment than the file promises.
  const std::vector<uint8_t> bytes(op.custom_options().begin(), op.custom_options().end());
  if (!flexbuffers::VerifyBuffer(bytes.data(), bytes.size()) ||
      !flexbuffers::GetRoot(bytes).IsMap()) {
    fail(ErrorKind::Malformed, "its options are damaged. Convert the model again");
  }
  const flexbuffers::Map map = flexbuffers::GetRoot(bytes).AsMap();
  const auto number = [&](const char* name) {
    if (!map[name].IsNumeric()) {
      fail(ErrorKind::Malformed, "it lacks the option '{}'", name);
    }
    return map[name].AsFloat();
  };
  const auto count = [&](const char* name) {
    if (!(number(name) >= 1 && number(name) <= kMostBoxes)) {
      fail(ErrorKind::Malformed, "'{}' is {}, but must be from 1 to {}", name, number(name),
           kMostBoxes);
    }
    return static_cast<int64_t>(number(name));
  };
  if (count("max_classes_per_detection") != 1) {
    fail(ErrorKind::Unsupported, "{} is supported where 'max_classes_per_detection' is 1",
         op.type());
  }
  const flexbuffers::Reference by_class = map["use_regular_nms"];
  return {.most_boxes = count("max_detections"),
          .most_of_a_class = map["detections_per_class"].IsNull() ? kUsualMostOfAClass
                                                                  : count("detections_per_class"),
          .classes = count("num_classes"),
          .suppresses_by_class = (by_class.IsBool() || by_class.IsIntOrUint()) && by_class.AsBool(),
          .least_score = number("nms_score_threshold"),
          .most_overlap = number("nms_iou_threshold"),
          .divisors = {number("y_scale"), number("x_scale"), number("h_scale"), number("w_scale")}};
}

class PostProcess {
 public:
  explicit PostProcess(Operator& op) : op_(op), draft_(op.draft()), options_(read_options(op)) {
    op.require_inputs({0, 1, 2});
  }

  /// Boxes, classes, scores and their count. Rows beyond the count are zeros.
  Edges translate() {
    const ValueId boxes = decoded_boxes();
    const ValueId scores = columns(draft_.squeeze(op_.plain(1), {0}), -options_.classes, INT64_MAX);
    const Chosen chosen = options_.suppresses_by_class ? suppress_by_class(boxes, scores)
                                                       : suppress_best_classes(boxes, scores);
    const ValueId count = draft_.apply("Shape", {chosen.boxes});
    return {padded(draft_.apply("Gather", {boxes, chosen.boxes}), {4}),
            padded(draft_.cast(chosen.classes, DType::Float32), {}), padded(chosen.scores, {}),
            draft_.cast(count, DType::Float32)};
  }

 private:
  /// Lists, best first.
  struct Chosen {
    ValueId boxes;
    ValueId classes;
    ValueId scores;
  };

  ValueId slice(ValueId x, int64_t axis, int64_t begin, int64_t end) {
    return draft_.apply(
        "Slice", {x, draft_.integers({begin}), draft_.integers({end}), draft_.integers({axis})});
  }

  ValueId columns(ValueId x, int64_t begin, int64_t end) { return slice(x, 1, begin, end); }

  ValueId column(ValueId x, int64_t position) {
    return draft_.apply("Gather", {x, draft_.constant(Tensor::scalar(position))},
                        {{"axis", int64_t{1}}});
  }

  /// Corners, from offsets to anchors that are centres and sizes.
  ValueId decoded_boxes() {
    const ValueId offsets =
        draft_.apply("Div", {columns(draft_.squeeze(op_.plain(0), {0}), 0, 4),
                             draft_.constant(Tensor::vector(options_.divisors))});
    const ValueId sizes = columns(op_.plain(2), 2, 4);
    const ValueId centres = draft_.apply(
        "Add", {draft_.apply("Mul", {columns(offsets, 0, 2), sizes}), columns(op_.plain(2), 0, 2)});
    const ValueId reach = draft_.apply("Mul", {draft_.apply("Exp", {columns(offsets, 2, 4)}),
                                               with_scalar(draft_, "Mul", sizes, 0.5)});
    return draft_.concat(
        {draft_.apply("Sub", {centres, reach}), draft_.apply("Add", {centres, reach})}, 1);
  }

  /// Rows of image, class and box, for scores of classes x boxes.
  ValueId suppress(ValueId boxes, ValueId scores, int64_t most) {
    // TFLite keeps a score that equals its threshold, and ONNX does not.
    const float threshold = std::nextafter(options_.least_score, -HUGE_VALF);
    const ValueId rows = draft_.apply(
        "NonMaxSuppression",
        {draft_.unsqueeze(boxes, {0}), draft_.unsqueeze(scores, {0}), draft_.integers({most}),
         draft_.constant(Tensor::vector<float>({options_.most_overlap})),
         draft_.constant(Tensor::vector<float>({threshold}))});
    draft_.demand(rows, {kOpen, 3});
    return rows;
  }

  Chosen suppress_best_classes(ValueId boxes, ValueId scores) {
    const ValueId best = draft_.reduce("ReduceMax", scores, {1}, /*keeps_axes=*/false);
    const ValueId kept =
        column(suppress(boxes, draft_.unsqueeze(best, {0}), options_.most_boxes), 2);
    const ValueId classes =
        draft_.apply("ArgMax", {scores}, {{"axis", int64_t{1}}, {"keepdims", int64_t{0}}});
    return {kept, draft_.apply("Gather", {classes, kept}), draft_.apply("Gather", {best, kept})};
  }

  Chosen suppress_by_class(ValueId boxes, ValueId scores) {
    const ValueId by_class = draft_.transpose(scores, {1, 0});
    const ValueId pairs = columns(suppress(boxes, by_class, options_.most_of_a_class), 1, 3);
    const ValueId survivors = draft_.apply("GatherND", {by_class, pairs});
    const ValueId count = draft_.apply(
        "Min", {draft_.apply("Shape", {survivors}), draft_.integers({options_.most_boxes})});
    const ValueIds best = draft_.apply("TopK", {survivors, count}, {}, 2);
    const ValueId kept = draft_.apply("Gather", {pairs, best[1]});
    return {column(kept, 1), column(kept, 0), best[0]};
  }

  /// `rows`, each of shape `row`, filled up with zeros and given a batch of one.
  ValueId padded(ValueId rows, Shape row) {
    row.insert(row.begin(), options_.most_boxes);
    const ValueId zeros = draft_.constant(Tensor(DType::Float32, row));
    const ValueId full = slice(draft_.concat({rows, zeros}), 0, 0, options_.most_boxes);
    row.insert(row.begin(), 1);
    return draft_.reshape(full, row);
  }

  Operator& op_;
  Draft& draft_;
  PostProcessOptions options_;
};

}  // namespace

Edges detection_post_process(Operator& op) {
  return PostProcess(op).translate();
}

Edges padded_suppression(Operator& op) {
  constexpr size_t kSoftSigma = 5;
  Draft& draft = op.draft();
  op.inputs();
  const bool gives_scores = op.type() == "NON_MAX_SUPPRESSION_V5";
  if (gives_scores && op.require_constant(kSoftSigma, "sigma").to_double() != 0) {
    fail(ErrorKind::Unsupported, "{} is supported without soft suppression", op.type());
  }
  const Edges found = op.as("NonMaxSuppressionV4", op.edges(0, kSoftSigma));
  const ValueId missing =
      draft.apply("Sub", {draft.reshape(op.indices(2), {1}), draft.apply("Shape", {found[0].id})});
  const auto padded = [&](ValueId list) {
    return draft.apply("Pad", {list, draft.concat({draft.integers({0}), missing})});
  };
  Edges results = {padded(found[0].id), found[1]};
  if (gives_scores) {
    results.emplace(results.begin() + 1, padded(draft.apply("Gather", {op.plain(1), found[0].id})));
  }
  return results;
}

}  // namespace plumb::tflite
