#include "cli/commands.h"
#include "cli/integer_options.h"
#include "cli/options.h"
#include "cli/page_details.h"
#include "cli/precision_options.h"
#include "cli/scoring_options.h"
#include "kernels/thread_pool.h"
#include "precision/quantized.h"
#include "report/eval_report.h"
#include "report/progress.h"
#include "support/error.h"

namespace plumb::cli {
namespace {

ExitStatus run_eval(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  if (!arguments.has("--input")) {
    fail(ErrorKind::Usage,
         "there is nothing to score the model on; name the data with --input PATH");
  }
  const bool is_integer = chosen_scheme(arguments).has_value();
  CheckOptions check = chosen_check(arguments);
  const bool has_engine =
      is_integer || arguments.has("--reference") || !check.precision.changes_nothing();
  Model model = load_simplified_model(arguments);
  check.reference = chosen_reference(model, arguments);
  DataOptions data = chosen_data(arguments, model);
  data.round_to_narrow = true;
  const Graph& reference = check.reference ? *check.reference : model.graph;
  const bool is_float = !is_quantized(reference) && coarsest_type(reference) == DType::Float32;
  const auto samples = open_samples(reference, data);

  ThreadPool pool(chosen_threads(arguments));
  Progress progress;
  const Workspace workspace(reference, *samples, pool,
                            std::bind_front(&Progress::update, &progress));
  ScoringOptions scoring = chosen_scoring(arguments, data);
  scoring.has_rounded_reference = !is_float;
  AccuracyScorer scorer(reference, *samples, workspace, std::move(scoring));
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

Command eval_command() {
  OptionGroup precision = precision_options();
  precision.options.push_back(reference_option());
  return {.name = "eval",
          .summary = "Measure accuracy on labelled data, beside float's",
          .description =
              "Scores a classifier by top-1 and top-5, or a detector by AP, precision and recall. "
              "With --precision or --reference, the engine stands beside float, with a confidence "
              "interval on the difference and the samples that changed most.",
          .groups = {model_options(), scoring_options(), precision,
                     quantizer_options_with_runtime(), data_options(), runtime_options()},
          .examples = {{"What INT8 costs a classifier, on one folder of pictures a class",
                        "plumb eval model.onnx --input val/ --scale 1/255 --precision int8 "
                        "--calibrate typical/"},
                       {"A quantized YOLO beside its original",
                        "plumb eval yolo.int8.onnx --reference yolo.onnx --input images/ --labels "
                        "instances.json --scale 1/255 --resize letterbox"}},
          .run = run_eval,
          .has_page = true};
}

}  // namespace plumb::cli
