#include "cli/traces.h"

#include <functional>

#include "api/workflow.h"
#include "cli/integer_options.h"
#include "cli/limit_options.h"
#include "cli/options.h"
#include "cli/page_details.h"
#include "cli/precision_options.h"
#include "diagnose/traces/recorded_samples.h"
#include "kernels/thread_pool.h"
#include "ops/array/noise.h"
#include "passes/simplify.h"
#include "report/progress.h"
#include "report/traces_report.h"
#include "support/error.h"

namespace plumb::cli {
namespace {

/// These describe a run of plumb's own, and would be without effect.
void forbid_other_flags(const Arguments& arguments) {
  if (!arguments.has("--traces")) {
    fail(ErrorKind::Usage, "{} has no effect without --traces PATH",
         arguments.has("--runner") ? "--runner" : "--layer-info");
  }
  std::vector<std::string> flags = {"--reference", "--layer-precision", "--accumulate"};
  for (const Option& option : quantizer_options().options) {
    flags.push_back(option.name);
  }
  for (const std::string& flag : flags) {
    if (is_from_user(arguments, flag) && flag != "--weight-bits") {
      fail(ErrorKind::Usage,
           "{} does not go with --traces, which judges a run that is already over", flag);
    }
  }
}

TraceOptions chosen_traces(const Arguments& arguments) {
  TraceOptions options{.format = chosen_precision(arguments).type,
                       .min_sqnr_db = arguments.number("--min-sqnr"),
                       .layers = arguments.has("--layers")};
  require_pass_mark(options.min_sqnr_db, "--min-sqnr");
  if (const std::optional<int> bits = integer_bits_named(arguments.text("--precision"))) {
    options.format = *bits == 8 ? DType::Int8 : DType::Int16;
    options.weight_bits = *bits;
  }
  options.weight_bits = static_cast<int>(
      arguments.integer("--weight-bits", kFewestBits, kMostBits).value_or(options.weight_bits));
  return options;
}

}  // namespace

OptionGroup dump_options() {
  return {
      "Dumps",
      {{.name = "--layer-info",
        .value = "FILE",
        .help = "TIDL's layer_info.txt. Default: one among the traces, or in the folder above."},
       {.name = "--runner",
        .value = "NAME",
        .help = "Which of Polygraphy's runners to judge. Default: the first but ONNX Runtime."}}};
}

DumpOptions chosen_dumps(const Arguments& arguments) {
  return {.layer_info = arguments.text("--layer-info"),
          .runner = arguments.text("--runner"),
          .limits = chosen_limits(arguments),
          .guard = &arguments.files()};
}

OptionGroup traces_options() {
  OptionGroup group = dump_options();
  group.options.insert(
      group.options.begin(),
      {.name = "--traces",
       .value = "PATH",
       .help = "Judge a run made elsewhere from its dump: TIDL traces, the JSON of Polygraphy or "
               "trtexec, or .npy, .npz or raw files. --precision then says what it ran in."});
  return group;
}

bool has_traces_options(const Arguments& arguments) {
  return arguments.has("--traces") || arguments.has("--layer-info") || arguments.has("--runner");
}

ExitStatus check_chosen_traces(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  forbid_other_flags(arguments);
  TraceOptions options = chosen_traces(arguments);
  options.layers = options.layers || invocation.page != nullptr;
  const Dump dump = open_dump(arguments.text("--traces"), chosen_dumps(arguments));
  Model model = load_chosen_model(arguments);
  if (!model.is_built) {
    model.graph = within(arguments.text("MODEL"), [&] { return fold_constants(model.graph); });
  }
  require_supported(model.graph);
  require_no_noise(model.graph);
  DataOptions data = chosen_data(arguments, model);
  data.round_to_narrow = true;
  options.data = data;
  const std::unique_ptr<Samples> samples = data.inputs.empty()
                                               ? traces::recorded_samples(model.graph, dump)
                                               : open_samples(model.graph, data);

  ThreadPool pool(chosen_threads(arguments));
  Progress progress;
  Workspace workspace(model.graph, *samples, pool, std::bind_front(&Progress::update, &progress));
  TraceCheck result = check_traces(model.graph, workspace, dump, options);
  progress.clear();
  draw_layers(invocation, result.check.layers);
  if (!arguments.has("--layers")) {
    result.check.layers.clear();
  }
  print_traces(invocation.out, result);
  add_to_json(invocation.report, result, *samples);
  draw_graph(invocation, model.graph);
  report_notes_apart(invocation, {result.check.notes, model.notes, samples->notes()});
  return status_of(result.check.outcome());
}

}  // namespace plumb::cli
