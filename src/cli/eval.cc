#include "cli/commands.h"
#include "cli/integer_options.h"
#include "cli/options.h"
#include "cli/page_details.h"
#include "cli/precision_options.h"
#include "cli/scoring_options.h"
#include "kernels/thread_pool.h"
#include "report/eval_report.h"
#include "report/progress.h"
#include "support/error.h"

namespace plumb::cli {
namespace {

double chosen_share(const Arguments& arguments, const std::string& option, double fallback) {
  const double value = arguments.number(option).value_or(fallback);
  if (value < 0 || value > 1) {
    fail(ErrorKind::Usage, "{} needs a number from 0 to 1, found {}", option, value);
  }
  return value;
}

ExitStatus run(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  if (!arguments.has("--input")) {
    fail(ErrorKind::Usage, "there is nothing to score the model on; name data with --input PATH");
  }
  const bool is_integer = chosen_scheme(arguments).has_value();
  const CheckOptions check = chosen_check(arguments);
  const bool has_engine = is_integer || check.reference || !check.precision.changes_nothing();
  Model model = load_simplified_model(arguments);
  note_chosen_reference(model, arguments);
  DataOptions data = chosen_data(arguments, model);
  data.round_to_narrow = true;
  const Graph& reference = check.reference ? *check.reference : model.graph;
  const bool is_float = !is_quantized(reference) && coarsest_type(reference) == DType::Float32;
  const auto samples = open_samples(reference, data);

  ThreadPool pool(chosen_threads(arguments));
  Progress progress;
  const Laboratory laboratory(reference, *samples, pool,
                              std::bind_front(&Progress::update, &progress));
  AccuracyScorer scorer(reference, *samples, laboratory, chosen_scoring(arguments, data));
  if (!has_engine && scorer.label_source().empty()) {
    fail(ErrorKind::Usage,
         "there is nothing to compare with; add --labels FILE, --precision P or --reference "
         "FLOAT_MODEL");
  }
  EvalOutcome outcome{.reference_name = is_float ? "float" : "as given",
                      .engine_name = arguments.text("--precision", "engine")};
  if (has_engine) {
    progress.clear();
    apply_chosen_precision(model, invocation, samples.get());
    outcome.engine = scorer.compare(model.graph);
  }
  progress.clear();

  if (!is_float && !check.reference) {
    model.notes.emplace_back(
        "the model is already narrow or quantized; --reference puts its float original beside it");
  }
  print_eval(invocation.out, scorer, outcome);
  add_to_json(invocation.report, scorer, outcome);
  draw_accuracy(invocation, scorer, outcome.engine, outcome.reference_name, outcome.engine_name);
  report_notes_apart(invocation, {scorer.notes(), model.notes, samples->notes()});
  return ExitStatus::Done;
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
        .help = "A label plus N is the model's class: 1 if class 0 is the background. Default: "
                "what the data shows."},
       {.name = "--head",
        .help = "How the output is read. Default: by its shape.",
        .choices = {"classes", "ssd", "yolov5", "yolov8", "end-to-end"}},
       {.name = "--min-score",
        .value = "S",
        .help = "The score from which a box counts for precision and recall. Default: 0.5."},
       {.name = "--nms-iou",
        .value = "IOU",
        .help = "The overlap above which a YOLO box suppresses another. Default: 0.6."}}};
}

ScoringOptions chosen_scoring(const Arguments& arguments, const DataOptions& data) {
  if (arguments.has("--labels") && arguments.has("--no-labels")) {
    fail(ErrorKind::Usage, "--labels and --no-labels contradict each other; drop one of them");
  }
  ScoringOptions options{
      .labels = arguments.text("--labels"),
      .input = arguments.has("--no-labels") || data.inputs.empty() ? "" : data.inputs.front(),
      .classes = arguments.text("--classes"),
      .label_offset = arguments.integer("--label-offset", -kMaxElements, kMaxElements),
      .head = head_named(arguments.text("--head")),
      .pictures = data.pictures};
  options.min_score = chosen_share(arguments, "--min-score", options.min_score);
  options.nms_overlap = chosen_share(arguments, "--nms-iou", options.nms_overlap);
  return options;
}

Command eval_command() {
  OptionGroup precision = precision_options();
  precision.options.push_back(
      {.name = "--reference",
       .value = "FLOAT_MODEL",
       .help = "The float32 original of a model that is already narrow or quantized."});
  OptionGroup quantizer = quantizer_options();
  quantizer.options.push_back(runtime_limits_option());
  return {.name = "eval",
          .summary = "Measure accuracy on labelled data, beside float's",
          .description =
              "Scores a classifier by top-1 and top-5, or a detector by AP, precision and recall. "
              "With --precision or --reference, the engine stands beside float, with a confidence "
              "interval on the difference and the samples that changed most.",
          .groups = {model_options(), scoring_options(), precision, quantizer, data_options(),
                     runtime_options()},
          .examples = {{"What INT8 costs a classifier, on one folder of pictures a class",
                        "plumb eval model.onnx --input val/ --scale 1/255 --precision int8 "
                        "--calibrate typical/"},
                       {"A quantized YOLO beside its original",
                        "plumb eval yolo.int8.onnx --reference yolo.onnx --input images/ --labels "
                        "instances.json --scale 1/255 --resize letterbox"}},
          .run = run,
          .has_page = true};
}

}  // namespace plumb::cli
