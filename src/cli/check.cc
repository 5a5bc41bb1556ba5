#include "diagnose/check.h"

#include "cli/commands.h"
#include "cli/foreign_job.h"
#include "cli/integer_options.h"
#include "cli/options.h"
#include "cli/precision_options.h"
#include "cli/traces.h"
#include "data/paths.h"
#include "kernels/thread_pool.h"
#include "report/check_report.h"
#include "report/progress.h"
#include "support/error.h"

namespace plumb::cli {
namespace {

ExitStatus run_check(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const bool is_elsewhere = runs_elsewhere(arguments);
  if (has_traces_options(arguments)) {
    if (is_elsewhere) {
      fail(ErrorKind::Usage, "--on runs the model, and --traces reads an earlier run; choose one");
    }
    return check_chosen_traces(invocation);
  }
  if (is_elsewhere) {
    return check_elsewhere(invocation);
  }

  CheckOptions options = chosen_check(arguments);
  options.layers = arguments.has("--layers");
  Model model = load_simplified_model(arguments);
  require_supported(model.graph);
  options.reference = chosen_reference(model, arguments);
  const DataOptions data = judged_data(arguments, model);
  const auto samples = open_samples(model.graph, data);

  const CheckResult result = check_chosen(model, *samples, options, "", invocation).check.result;
  report_notes_apart(invocation, {result.notes, model.notes, samples->notes()});
  return status_of(result.outcome());
}

}  // namespace

Command check_command() {
  OptionGroup verdict = verdict_options();
  verdict.options.push_back(
      {.name = "--layers",
       .help = "Also list each layer's range, accumulated error and local error."});
  return {
      .name = "check",
      .summary =
          "Say whether a model is right at a precision or on a runtime; if not, where and why",
      .description =
          "Runs a model at the chosen precision and in float32, and compares the outputs. If "
          "they differ, it finds the nodes that cause it, and confirms each by experiment. With "
          "--on or --traces, it judges another runtime's results instead. The exit status is 0 for "
          "a pass, 1 for a failure, and 3 if the check is inconclusive.",
      .groups = {model_options(), precision_options(), verdict, quantizer_options_with_runtime(),
                 data_options(), foreign_options(), traces_options(), runtime_options()},
      .examples =
          {{"Does it survive float16?", "plumb check model.onnx --precision fp16 --input samples/"},
           {"The same on pictures, with every layer's range and error",
            "plumb check model.onnx --precision fp16 --input photos/ --scale 1/255 --layers"},
           {"8-bit integers, as a device with one scale for each tensor has them",
            "plumb check model.onnx --precision int8 --weight-scales per-tensor --input samples/"},
           {"Does OpenVINO compute it rightly on the GPU?",
            "plumb check model.onnx --input samples/ --on openvino:GPU"},
           {"A model that is already float16, against its original",
            "plumb check model.fp16.onnx --reference model.onnx --input samples/"}},
      .run = run_check,
      .has_page = true};
}

}  // namespace plumb::cli
