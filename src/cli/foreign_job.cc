#include "cli/foreign_job.h"

#include <functional>

#include "api/workflow.h"
#include "cli/export_options.h"
#include "cli/integer_options.h"
#include "cli/options.h"
#include "cli/page_details.h"
#include "cli/precision_options.h"
#include "data/paths.h"
#include "diagnose/fix.h"
#include "formats/onnx/source.h"
#include "passes/raise_opset.h"
#include "quantize/check.h"
#include "quantize/fix.h"
#include "quantize/lower.h"
#include "report/runtime_report.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

constexpr int64_t kLongestTimeoutSeconds = 7 * 24 * 3600;

std::string runtime_kind(const Arguments& arguments) {
  const std::string choice = arguments.text("--on");
  return lowercase(choice.substr(0, choice.find(':')));
}

/// A model that plumb quantizes for a runtime has to keep that runtime's limits.
Arguments with_runtime_limits(Arguments arguments) {
  const std::string kind = runtime_kind(arguments);
  if (!arguments.has("--for") && kind != "exec") {
    arguments.imply("--for", kind == "trtexec" ? "tensorrt" : kind);
  }
  return arguments;
}

RuntimeOptions chosen_runtime(const Arguments& arguments) {
  RuntimeOptions options{.choice = arguments.text("--on")};
  options.python = arguments.text("--python", options.python);
  if (const auto seconds = arguments.integer("--timeout", 1, kLongestTimeoutSeconds)) {
    options.timeout_seconds = static_cast<double>(*seconds);
  }
  return options;
}

}  // namespace

OptionGroup foreign_options(bool is_required) {
  return {
      "Another runtime",
      {{.name = "--on",
        .value = "RUNTIME",
        .help = "Run the model there: onnxruntime[:PROVIDER], openvino[:DEVICE], trtexec[:PATH] "
                "or exec:COMMAND. COMMAND gets three more words, MODEL.onnx IN_DIR OUT_DIR, and "
                "for each .npz in IN_DIR writes one in OUT_DIR.",
        .required = is_required},
       {.name = "--python",
        .value = "PROGRAM",
        .help = "The Python that has ONNX Runtime or OpenVINO. Default: python3."},
       {.name = "--timeout",
        .value = "SECONDS",
        .help = "After this long, a build counts as hanging. Default: 1800."}}};
}

bool runs_elsewhere(const Arguments& arguments) {
  const std::string kind = runtime_kind(arguments);
  if (arguments.has("--python") && kind != "onnxruntime" && kind != "openvino") {
    fail(ErrorKind::Usage, "--python has no effect without --on onnxruntime or --on openvino");
  }
  if (arguments.has("--timeout") && !arguments.has("--on")) {
    fail(ErrorKind::Usage, "--timeout has no effect without --on RUNTIME");
  }
  return arguments.has("--on");
}

ForeignJob::ForeignJob(const Invocation& invocation, const RepairOptions* repairs)
    : given_(invocation),
      arguments_(with_runtime_limits(invocation.arguments)),
      pool_(chosen_threads(arguments_)),
      session_(within(
          "--on", [&] { return std::make_unique<RuntimeSession>(chosen_runtime(arguments_)); })) {
  const CheckOptions options = chosen_check(arguments_);
  const std::optional<Scheme> scheme = chosen_scheme(arguments_);
  model_ = load_chosen_model(arguments_);
  require_supported(model_.graph);
  if (!scheme && options.precision.changes_nothing() && !model_.is_built) {
    handover_.source = OnnxSource::open(arguments_.text("MODEL"), model_.graph.limits());
  }
  if (!handover_.source) {
    simplify_once(model_);
    respell_for(model_, options.precision);
  }
  note_chosen_reference(model_, arguments_);

  const DataOptions data = judged_data(arguments_, model_);
  if (repairs != nullptr && data.inputs.empty() && !model_.graph.inputs().empty()) {
    fail(ErrorKind::Usage,
         "a repair can be verified only on real data; name some with --input PATH");
  }
  samples_ = open_samples(model_.graph, data);
  laboratory_ = std::make_unique<Laboratory>(model_.graph, *samples_, pool_,
                                             std::bind_front(&Progress::update, &progress_));
  if (scheme) {
    prepare_integers(*scheme, options, repairs);
  } else if (options.precision.changes_nothing() && is_quantized(model_.graph)) {
    prepare_stored(options);
  } else {
    prepare_floats(options, repairs);
  }
  session_->set_precision(is_integer(own_.format) ? "int8"
                                                  : std::string(flag_name_of(own_.format)));
}

void ForeignJob::prepare_floats(const CheckOptions& options, const RepairOptions* repairs) {
  judge_.reset(new Judge(make_judge(model_.graph, *laboratory_, options)));
  own_ = plumb::check(model_.graph, *laboratory_, options);
  handover_.graph = with_precision(model_.graph, options.precision);
  if (repairs == nullptr || !is_narrow_float(own_.format)) {
    return;
  }
  const FixResult fixed = plumb::fix(model_.graph, *laboratory_, options, *repairs);
  if (fixed.graph && !fixed.changes.empty()) {
    handover_ = {*fixed.graph};
    own_ = {own_.format, own_.pass_mark_db, fixed.after, {}, fixed.notes};
    for (const Change& change : fixed.changes) {
      repairs_.push_back({std::string(change.cause ? name_of(*change.cause) : "headroom"),
                          change.node, std::string(name_of(change.method)), change.description});
    }
  }
}

void ForeignJob::prepare_integers(const Scheme& scheme, const CheckOptions& options,
                                  const RepairOptions* repairs) {
  const Invocation invocation{arguments_, given_.out, given_.report};
  IntegerPlan plan = quantize_chosen(model_, scheme, invocation, samples_.get()).plan;
  judge_.reset(new Judge(median_judge(*laboratory_, options.reference.value_or(model_.graph))));
  own_ = check_planned(model_.graph, plan, *laboratory_, options).result;
  if (repairs != nullptr && !own_.passes()) {
    const auto samples = open_calibration(model_, arguments_);
    Laboratory calibration(model_.graph, *samples, pool_);
    const IntegerFix fixed = fix_planned(model_.graph, plan, calibration, *laboratory_,
                                         {options.min_sqnr_db, !arguments_.has("--no-fp32")});
    if (fixed.plan) {
      plan = *fixed.plan;
      own_ = {own_.format, own_.pass_mark_db, fixed.after};
      for (const IntegerChange& change : fixed.changes) {
        repairs_.push_back({"quantization", change.node, change.method, change.description});
      }
    }
  }
  handover_.graph = lower(plan);
}

void ForeignJob::prepare_stored(const CheckOptions& options) {
  const Graph reference = options.reference ? *options.reference
                                            : without_rounding(model_.graph, *laboratory_, options);
  judge_.reset(new Judge(median_judge(*laboratory_, reference)));
  own_ = check_stored(model_.graph, *laboratory_, options).result;
  handover_.graph = model_.graph;
}

RuntimeCheck ForeignJob::check(bool layers) {
  draw_graph(given_, handover_.graph);
  return check_on(handover_, own_, *session_, *judge_, layers);
}

RuntimeFix ForeignJob::fix() {
  draw_graph(given_, handover_.graph);
  RuntimeFix fix = fix_on(handover_, own_, *session_, *judge_);
  if (!repairs_.empty()) {
    fix.changes.insert(fix.changes.begin(), repairs_.begin(), repairs_.end());
    fix.after.result.notes.emplace_back(
        "the precision's own faults were repaired first, so 'before' is the runtime's result with "
        "those repairs");
  }
  return fix;
}

void ForeignJob::write_fixed(const RuntimeFix& fix) {
  const std::string path = arguments_.text("-o");
  // The very form that was verified.
  save_for_runtime(fix.model.graph, fix.model.source.get(), path, model_.info);
  given_.report["file"] = path;
  if (const int opset = required_opset(fix.model.graph); opset != model_.graph.opset()) {
    model_.notes.push_back(
        fmt::format("the opset was raised from {} to {}", model_.graph.opset(), opset));
  }
}

void ForeignJob::report_all_notes(const std::vector<std::string>& notes) const {
  report_notes_apart(given_, {notes, model_.notes, samples_->notes()});
}

std::string ForeignJob::same_job(std::string_view command) const {
  return repeat_job(command, given_.arguments) +
         repeat_options(foreign_options(), given_.arguments);
}

std::string ForeignJob::runner_arguments() const {
  const std::string kind = runtime_kind(arguments_);
  const std::string choice = arguments_.text("--on");
  if (kind != "onnxruntime" && kind != "openvino") {
    return "";
  }
  const std::string target = choice.substr(std::min(choice.size(), kind.size() + 1));
  return fmt::format("{}{} --precision {}", kind,
                     target.empty() ? "" : " --target " + shell_word(target),
                     session_->precision());
}

ExitStatus check_elsewhere(const Invocation& invocation) {
  ForeignJob job(invocation);
  RuntimeCheck check = job.check(invocation.arguments.has("--layers"));
  job.finish_work();
  const std::string stem = stem_of(invocation.arguments.text("MODEL"));
  for (Finding& finding : check.result.findings) {
    const bool is_only_rounding =
        finding.cause == Cause::PrecisionLoss && check.own.score().db >= check.result.pass_mark_db;
    if (!is_only_rounding && !finding.nodes.empty()) {
      finding.command = job.same_job("fix") + " -o " + shell_word(stem + ".fixed.onnx");
    }
  }
  print_check(invocation.out, check);
  if (!check.faults.empty() && check.faults.front().last != kNone && check.result.layers.empty()) {
    invocation.out.line({styled("For the vendor: ", Style::Bold), job.same_job("reduce"), " -o ",
                         shell_word(stem + ".reduced")});
  }
  add_to_json(invocation.report, check, job.samples());
  job.report_all_notes(check.result.notes);
  return check.result.passes() ? ExitStatus::Done : ExitStatus::Wrong;
}

ExitStatus fix_elsewhere(const Invocation& invocation, const RepairOptions& repairs) {
  for (const char* option : {"--opset", "--max-drop", "--calibration-cache"}) {
    if (invocation.arguments.has(option)) {
      fail(ErrorKind::Usage,
           "{} does not go with --on; fix the model with it first, and then give "
           "the result to `plumb fix --on`",
           option);
    }
  }
  require_exportable(invocation.arguments, {FileKind::Onnx});
  RepairOptions allowed = repairs;
  allowed.allows_float32 =
      repairs.allows_float32 && runtime_kind(invocation.arguments) != "openvino";
  ForeignJob job(invocation, &allowed);
  const RuntimeFix fix = job.fix();
  job.finish_work();
  if (fix.after.result.passes()) {
    job.write_fixed(fix);
  }
  print_fix(invocation.out, fix, invocation.arguments.text("-o"));
  add_to_json(invocation.report, fix, job.samples());
  job.report_all_notes(fix.after.result.notes);
  return fix.after.result.passes() ? ExitStatus::Done : ExitStatus::Wrong;
}

}  // namespace plumb::cli
