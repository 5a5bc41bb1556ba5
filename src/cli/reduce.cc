#include "diagnose/runtimes/reduce.h"

#include "cli/commands.h"
#include "cli/foreign_job.h"
#include "cli/integer_options.h"
#include "cli/options.h"
#include "cli/output_files.h"
#include "cli/precision_options.h"
#include "cli/redaction.h"
#include "data/paths.h"
#include "report/findings.h"
#include "report/reduction_folder.h"
#include "report/runtime_report.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

OptionGroup result_options() {
  return {
      "Result",
      {{.name = "-o",
        .value = "DIR",
        .help = "The folder to write to. It is made if need be.",
        .required = true},
       {.name = "--random-weights",
        .help = "Write random weights and inputs, and nothing unless the model still fails with "
                "them. This is the default."},
       {.name = "--real-weights",
        .help = "Write the nodes' own weights, and the values that your data gave them."}}};
}

/// A folder with a README or a model of the user's own is not taken for an earlier reduction.
void require_free_folder(const Arguments& arguments) {
  const std::string folder = arguments.text("-o");
  const std::vector<std::string> files = reduction_files(folder);
  make_folder(folder);  // Until then, a path through it may lead nowhere.
  for (const std::string& path : files) {
    arguments.files().will_write(path, "-o");
    if (path_exists(path) && !holds_reduction(folder)) {
      fail(ErrorKind::Usage, "-o would overwrite {}; choose another folder", path);
    }
  }
  require_room_for(files.front());
}

std::string_view why_nothing_is_written(const RuntimeCheck& check, bool is_reduced) {
  if (is_reduced) {
    return "with random weights and inputs, the fault goes away. --real-weights writes those of "
           "the few nodes that show it, with values computed from your data";
  }
  return check.faults.empty() ? "no fault of the runtime's own was found"
                              : "no part of the model shows the fault alone";
}

ExitStatus give_up(const Invocation& invocation, std::string_view reason) {
  invocation.out.line();
  invocation.out.paragraph(fmt::format("Nothing was written: {}.", reason));
  invocation.report["reduced"] = Json();
  return ExitStatus::Wrong;
}

void report_reduction(const Invocation& invocation, const ReducedModel& reduction,
                      const RuntimeCheck& check, const std::vector<std::string>& files) {
  const auto nodes = std::ssize(reduction.trial.graph().nodes());
  invocation.out.paragraph(
      {styled("REDUCED", Style::Good),
       fmt::format("  {} to {}, which{} {} on {}.",
                   counted(std::ssize(check.bisection->graph().nodes()), "node"), nodes,
                   reduction.has_random_weights ? ", with random weights and inputs," : "",
                   nodes == 1 ? "still fails" : "still fail", check.runtime)});
  for (const std::string& file : files) {
    invocation.out.line(file, kIndent);
  }
  print_findings(invocation.out, {check.faults.front().finding});
  invocation.report["reduced"] = Json::object(
      {{"nodes", nodes}, {"random_weights", reduction.has_random_weights}, {"files", files}});
}

ExitStatus run_reduce(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  runs_elsewhere(arguments);
  if (arguments.has("--random-weights") && arguments.has("--real-weights")) {
    fail(ErrorKind::Usage, "--random-weights and --real-weights contradict each other; drop one");
  }
  require_free_folder(arguments);
  ForeignJob job(invocation);
  RuntimeCheck check = job.check();
  std::optional<ReducedModel> reduction;
  if (!check.faults.empty()) {
    reduction = reduce(*check.bisection, check.faults.front());
  }
  const bool is_reduced = reduction.has_value();
  if (reduction && !arguments.has("--real-weights")) {
    reduction = with_random_weights(*check.bisection, check.faults.front(), *reduction);
  }
  job.finish_work();
  check.builds = job.builds();
  add_to_json(invocation.report, check, job.samples());
  if (!reduction) {
    print_check(invocation.out, check);
    job.report_all_notes(check.result.notes);
    return give_up(invocation, why_nothing_is_written(check, is_reduced));
  }

  const Redactor redactor = redactor_for(arguments);
  reduction->account = redactor.message(reduction->account);
  const std::vector<std::string> files = write_reduction(
      arguments.text("-o"), *reduction, {redactor.message(check.runtime), job.runner_arguments()});
  check.faults.front().finding.remedy.clear();
  report_reduction(invocation, *reduction, check, files);
  std::vector<std::string> notes;
  if (check.faults.size() > 1) {
    notes.push_back(
        fmt::format("this is the worst of {} faults; `plumb check` lists them, and "
                    "--output TENSOR leaves out those after a tensor",
                    check.faults.size()));
  }
  notes.emplace_back(
      reduction->has_random_weights
          ? "names, shapes, constant indices, infinities and single constants are still the model's"
          : "the folder holds the weights of these nodes, and values computed from "
            "your data");
  job.report_all_notes(notes);
  return ExitStatus::Done;
}

}  // namespace

Command reduce_command() {
  return {
      .name = "reduce",
      .summary = "Write the smallest model that another runtime still gets wrong",
      .description =
          "Finds the node that a runtime miscomputes, refuses, crashes or hangs on, and writes the "
          "fewest nodes that show it, with their inputs, the expected outputs and a short report "
          "for the vendor. Weights and inputs are replaced by random ones. The exit status is 1 if "
          "there is nothing to write.",
      .groups = {model_options(), result_options(), foreign_options(/*is_required=*/true),
                 precision_options(), verdict_options(), quantizer_options_with_runtime(),
                 data_options(), runtime_options()},
      .examples =
          {{"A bug report for OpenVINO's GPU plugin",
            "plumb reduce model.onnx --input samples/ --on openvino:GPU -o report/"},
           {"One for a fault that needs the real values",
            "plumb reduce model.onnx --input samples/ --on trtexec --real-weights -o report/"}},
      .run = run_reduce};
}

}  // namespace plumb::cli
