#include "diagnose/fix.h"

#include "api/workflow.h"
#include "cli/commands.h"
#include "cli/export_options.h"
#include "cli/foreign_job.h"
#include "cli/integer_options.h"
#include "cli/options.h"
#include "cli/page_details.h"
#include "cli/precision_options.h"
#include "cli/scoring_options.h"
#include "cli/tidl_options.h"
#include "kernels/thread_pool.h"
#include "precision/quantized.h"
#include "quantize/lower.h"
#include "report/eval_report.h"
#include "report/fix_report.h"
#include "report/integer_report.h"
#include "report/progress.h"
#include "support/error.h"

namespace plumb::cli {
namespace {

OptionGroup repair_options() {
  return {"Repairs",
          {{.name = "--no-fp32", .help = "Only repairs that leave no float32 node."},
           {.name = "--keep-constants",
            .help = "Only float32 nodes: clamp, raise and rescale nothing."},
           {.name = "--headroom",
            .value = "FACTOR",
            .help = "How far below overflow values should stay, for data not seen. Default: 2."}}};
}

RepairOptions chosen_repairs(const Arguments& arguments) {
  RepairOptions options;
  options.allows_float32 = !arguments.has("--no-fp32") && arguments.text("--for") != "openvino";
  options.allows_edits = !arguments.has("--keep-constants");
  options.headroom = arguments.number("--headroom").value_or(options.headroom);
  require_headroom(options.headroom, "--headroom");
  if (!options.allows_float32 && !options.allows_edits) {
    fail(ErrorKind::Usage,
         "--keep-constants leaves only float32 nodes, which {} rules out; drop one of them",
         arguments.has("--no-fp32") ? "--no-fp32" : "--for openvino");
  }
  return options;
}

OptionGroup drop_options() {
  OptionGroup group = scoring_options();
  group.options.insert(
      group.options.begin(),
      {.name = "--max-drop",
       .value = "POINTS",
       .help = "At an integer precision, the percentage points by which top-1 or AP50 may fall. "
               "The pass mark holds too; --min-sqnr 0 leaves it all to this."});
  return group;
}

void require_sound_drop(const Arguments& arguments) {
  const std::optional<double> drop = arguments.number("--max-drop");
  for (const Option& option : scoring_options().options) {
    if (!drop && arguments.has(option.name)) {
      fail(ErrorKind::Usage, "{} has no effect without --max-drop POINTS", option.name);
    }
  }
  if (drop && (*drop < 0 || *drop > 100)) {
    fail(ErrorKind::Usage, "--max-drop: expected a number from 0 to 100, found {}", *drop);
  }
  if (drop && !integer_bits_named(arguments.text("--precision"))) {
    fail_without_integers("--max-drop");
  }
}

void forbid_float_flags(const Arguments& arguments) {
  std::vector<std::string> options = {"--keep-constants", "--headroom"};
  if (!arguments.has("--on")) {
    options.emplace_back("--reference");  // Another runtime's results can be judged against one.
  }
  for (const std::string& option : options) {
    if (arguments.has(option)) {
      fail(ErrorKind::Usage, "{} is for float16 and bfloat16; leave it out at an integer precision",
           option);
    }
  }
}

IntegerFixOptions chosen_goal(const Arguments& arguments, std::optional<AccuracyScorer>& scorer) {
  IntegerFixOptions options{.min_sqnr_db = arguments.number("--min-sqnr"),
                            .allows_float = !arguments.has("--no-fp32")};
  if (scorer) {
    constexpr double kRounding = 1e-9;
    const double most = arguments.number("--max-drop").value_or(0) + kRounding;
    options.is_acceptable = [&scorer, most](const Graph& graph) {
      return scorer && scorer->drop_of(graph) <= most;
    };
  }
  return options;
}

void report_drop(AccuracyScorer& scorer, const IntegerPlan& original, const IntegerFix& result,
                 Progress& progress, const Invocation& invocation) {
  DropOutcome outcome{.max_drop = invocation.arguments.number("--max-drop").value_or(0),
                      .before = scorer.compare(lower(original))};
  if (result.plan) {
    outcome.after = scorer.compare(lower(*result.plan));
  }
  progress.clear();
  print_drop(invocation.out, scorer, outcome);
  invocation.report["accuracy"] = to_json(scorer, outcome);
  draw_accuracy(invocation, scorer, outcome.after.value_or(outcome.before), "float",
                result.precision);
}

ExitStatus fix_integers(Model& model, const Scheme& scheme, const DataOptions& data,
                        ThreadPool& pool, const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const auto samples = open_samples(model.graph, data);
  Progress progress;
  const ProgressCallback report = std::bind_front(&Progress::update, &progress);
  Calibrator calibrator = open_calibrator(model, scheme, arguments, pool, report);
  Workspace workspace(model.graph, *samples, pool, report);
  std::optional<AccuracyScorer> scorer;
  if (arguments.has("--max-drop")) {
    scorer.emplace(model.graph, *samples, workspace, chosen_scoring(arguments, data));
  }
  const Quantized quantized = calibrator.quantize(model, invocation.report, samples.get());
  const IntegerFixOptions options = chosen_goal(arguments, scorer);
  const IntegerFix result =
      fix_planned(model.graph, quantized.plan, calibrator.workspace(), workspace, options);
  draw_fix(invocation, quantized.plan, result, workspace);
  progress.clear();
  if (result.plan && writes_config(arguments)) {
    write_config(*result.plan, invocation);
  } else if (result.plan) {
    write_quantized(model, *result.plan, invocation);
  }
  print_fix(invocation.out, result, arguments.text("-o"));
  print_tuning(invocation.out, quantized.steps);
  add_to_json(invocation.report, result, *samples);
  if (scorer) {
    report_drop(*scorer, quantized.plan, result, progress, invocation);
  }
  if (result.plan) {
    advise_on_integers(model, *result.plan, invocation);
  }
  report_notes_apart(invocation, {scorer ? scorer->notes() : std::vector<std::string>(),
                                  model.notes, samples->notes()});
  return result.plan ? ExitStatus::Done : ExitStatus::Wrong;
}

ExitStatus run_fix(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  require_sound_drop(arguments);
  if (integer_bits_named(arguments.text("--precision"))) {
    forbid_float_flags(arguments);
  }
  const RepairOptions repairs = chosen_repairs(arguments);
  if (runs_elsewhere(arguments)) {
    return fix_elsewhere(invocation, repairs);
  }
  ThreadPool pool(chosen_threads(arguments));
  const bool writes_model = !writes_config(arguments);
  if (writes_model) {
    require_exportable(arguments, {FileKind::Onnx, FileKind::Engine});
  }
  CheckOptions options = chosen_check(arguments);
  Model model = load_simplified_model(arguments);
  require_supported(model.graph);
  options.reference = chosen_reference(model, arguments);
  if (writes_model) {
    record_origin(model, arguments);
  }
  const DataOptions data = judged_data(arguments, model);
  if (data.inputs.empty() && !model.graph.inputs().empty()) {
    fail(ErrorKind::Usage,
         "a repair can be verified only on real data; name some with --input PATH");
  }
  if (const std::optional<Scheme> scheme = chosen_scheme(arguments)) {
    return fix_integers(model, *scheme, data, pool, invocation);
  }
  if (stays_quantized(model.graph, options.precision)) {
    fail(ErrorKind::Usage,
         "the model is already quantized; give fix its float original, with --precision int8");
  }
  if (options.precision.changes_nothing() && coarsest_type(model.graph) == DType::Float32) {
    fail(ErrorKind::Usage,
         "the model is float32; say what to repair it for, as with --precision fp16");
  }
  choose_opset(model, arguments);
  const auto samples = open_samples(model.graph, data);

  Progress progress;
  Workspace workspace(model.graph, *samples, pool, std::bind_front(&Progress::update, &progress));
  FixResult result = fix(model.graph, workspace, options, repairs);
  draw_fix(invocation, model.graph, options, result, workspace);
  progress.clear();
  if (result.graph) {
    model.graph = *result.graph;
    write_float_model(model, invocation);
  }
  print_fix(invocation.out, result, arguments.text("-o"));
  add_to_json(invocation.report, result, *samples);
  if (result.graph) {
    advise_on_runtime(model.graph, invocation, result.notes);
  }
  if (!arguments.has("--for") && !result.float32_nodes.empty()) {
    result.notes.push_back(note_on_pins("add --for openvino"));
  }
  report_notes_apart(invocation, {result.notes, model.notes, samples->notes()});
  return status_of(result.outcome());
}

}  // namespace

Command fix_command() {
  OptionGroup result = export_options("OUT.onnx|OUT.plumb");
  result.options.front().help +=
      " For a TIDL import config, a .txt or .cfg gets a repaired config.";
  return {
      .name = "fix",
      .summary = "Write the cheapest verified repair of a model, for a precision or a runtime",
      .description =
          "In float16 or bfloat16, it clamps a mask, raises an epsilon, rescales by a power of two "
          "or keeps the fewest nodes in float32, and aims 10 dB above the pass mark. With "
          "integers, it finds better ranges, splits a Concat, or gives the fewest layers 16 bits "
          "or float32. With --on, it also rewrites the nodes that a runtime gets wrong. The result "
          "must pass its check on the data. The exit status is 1 if no repair is found.",
      .groups = {model_options(), result, precision_options(), repair_options(), foreign_options(),
                 quantizer_options(), verdict_options(), drop_options(), data_options(),
                 runtime_options()},
      .examples =
          {{"A float16 model that works",
            "plumb fix model.onnx --precision fp16 --input samples/ -o model.fp16.onnx"},
           {"The layers to pin in TensorRT, with the weights left as they are",
            "plumb fix model.onnx --precision fp16 --input samples/ --for tensorrt "
            "--keep-constants -o model.fp16.onnx"},
           {"Other nodes in place of those that TensorRT gets wrong",
            "plumb fix model.onnx --input samples/ --on trtexec -o model.fixed.onnx"},
           {"For a device that runs every node in float16",
            "plumb fix model.onnx --precision fp16 --input samples/ --no-fp32 -o model.fp16.onnx"},
           {"8-bit integers that lose at most one point of accuracy",
            "plumb fix model.onnx --precision int8 --calibrate typical/ --input val/ --max-drop 1 "
            "-o model.int8.onnx"},
           {"A TIDL import config, with the settings that it needs",
            "plumb fix import.txt --input infer.txt -o import.fixed.txt"}},
      .run = run_fix,
      .has_page = true};
}

}  // namespace plumb::cli
