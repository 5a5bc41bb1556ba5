#include "cli/scoring_options.h"

#include "support/error.h"

namespace plumb::cli {
namespace {

std::optional<double> chosen_share(const Arguments& arguments, const std::string& option) {
  const std::optional<double> value = arguments.number(option);
  if (value && (*value < 0 || *value > 1)) {
    fail(ErrorKind::Usage, "{}: expected a number from 0 to 1, found {}", option, *value);
  }
  return value;
}

}  // namespace

OptionGroup scoring_options() {
  return {
      "Accuracy",
      {{.name = "--labels",
        .value = "FILE",
        .help = "Lines of a file and its class, or COCO JSON. Default: the label column or class "
                "folders of --input, or else float's answers."},
       {.name = "--no-labels", .help = "Take float's answers, whatever labels --input has."},
       {.name = "--classes",
        .value = "FILE",
        .help = "The model's classes, one name a line, for labels that are names."},
       {.name = "--label-offset",
        .value = "N",
        .help = "A label plus N is the model's class: 1 if class 0 is the background. Default: 0, "
                "or 1 for SSD's sorted categories."},
       {.name = "--numbering",
        .help =
            "What a detector's classes count through: the categories' ids, the categories in "
            "the order of their ids, or COCO's 80. Default: sorted, or ids with --label-offset.",
        .choices = {"ids", "sorted", "coco80"}},
       {.name = "--head",
        .help = "How the output is read. Default: by its shape.",
        .choices = {"classes", "ssd", "yolov5", "yolov8", "end-to-end"}},
       {.name = "--min-score",
        .value = "S",
        .help = "The score from which a box counts for precision and recall. Default: 0.5."},
       {.name = "--nms-iou",
        .value = "IOU",
        .help = "The overlap above which a YOLO box suppresses another. Default: 0.7, or 0.6 for "
                "yolov5."}}};
}

ScoringOptions chosen_scoring(const Arguments& arguments, const DataOptions& data) {
  if (arguments.has("--labels") && arguments.has("--no-labels")) {
    fail(ErrorKind::Usage, "--labels and --no-labels contradict each other; drop one of them");
  }
  ScoringOptions options{
      .labels = arguments.text("--labels"),
      .input = arguments.has("--no-labels") || data.inputs.empty() ? "" : data.inputs.front(),
      .classes = arguments.text("--classes"),
      .numbering = numbering_named(arguments.text("--numbering")),
      .label_offset = arguments.integer("--label-offset", -kMaxElements, kMaxElements),
      .head = head_named(arguments.text("--head")),
      .pictures = data.pictures};
  options.min_score = chosen_share(arguments, "--min-score").value_or(options.min_score);
  options.nms_overlap = chosen_share(arguments, "--nms-iou");
  return options;
}

}  // namespace plumb::cli
