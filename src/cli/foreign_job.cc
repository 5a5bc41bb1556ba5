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
#include "diagnose/integers/check.h"
#include "diagnose/integers/fix.h"
#include "diagnose/runtimes/tensorrt_form.h"
#include "formats/onnx/source.h"
#include "ops/array/noise.h"
#include "passes/raise_opset.h"
#include "precision/quantized.h"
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
    const bool is_provider =
        kind == "onnxruntime" &&
        lowercase(arguments.text("--on")).find("tensorrt") != std::string::npos;
    arguments.imply("--for", kind == "trtexec" || is_provider ? "tensorrt" : kind);
  }
  return arguments;
}

/// What plumb writes itself is tried in the form that it would export for that runtime.
void put_in_runtime_form(ExportedModel& model, const Arguments& arguments) {
  if (!model.source && arguments.text("--for") == "tensorrt") {
    model.graph = in_tensorrt_form(model.graph);
  }
}

std::unique_ptr<RuntimeSession> open_session(const Arguments& arguments) {
  RuntimeOptions options{.choice = arguments.text("--on"),
                         .settings = arguments.all("--runtime-option")};
  options.python = arguments.text("--python", options.python);
  if (const auto seconds = arguments.integer("--timeout", 1, kLongestTimeoutSeconds)) {
    options.timeout_seconds = static_cast<double>(*seconds);
  }
  return within("--on", [&] {
    if (runtime_kind(arguments) == "exec") {
      arguments.files().will_read(
          split_command(options.choice.substr(options.choice.find(':') + 1)));
    }
    return std::make_unique<RuntimeSession>(options);
  });
}

void suggest_reduce(const Invocation& invocation, const ForeignJob& job,
                    const RuntimeCheck& check) {
  if (!check.faults.empty() && check.faults.front().last != kNone) {
    const std::string folder = stem_of(invocation.arguments.text("MODEL")) + ".reduced";
    invocation.out.line({styled("For the vendor: ", Style::Bold), job.same_job("reduce"), " -o ",
                         shell_word(folder)});
  }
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
       {.name = "--runtime-option",
        .value = "OPTION",
        .help = "A flag of trtexec, such as --useDLACore=0, or NAME=VALUE for a provider of ONNX "
                "Runtime or a device of OpenVINO. The word tf32 leaves TF32 on.",
        .repeatable = true},
       {.name = "--timeout",
        .value = "SECONDS",
        .help = "After this long, a build counts as hanging. Default: 1800."}}};
}

bool runs_elsewhere(const Arguments& arguments) {
  const std::string kind = runtime_kind(arguments);
  if (arguments.has("--python") && kind != "onnxruntime" && kind != "openvino") {
    fail(ErrorKind::Usage, "--python has no effect without --on onnxruntime or --on openvino");
  }
  for (const char* option : {"--timeout", "--runtime-option"}) {
    if (arguments.has(option) && !arguments.has("--on")) {
      fail(ErrorKind::Usage, "{} has no effect without --on RUNTIME", option);
    }
  }
  return arguments.has("--on");
}

ForeignJob::ForeignJob(const Invocation& invocation, const RepairOptions& repairs)
    : given_(invocation),
      arguments_(with_runtime_limits(invocation.arguments)),
      pool_(chosen_threads(arguments_)),
      options_(chosen_check(arguments_)),
      allowed_(repairs) {
  // OpenVINO takes its precision from a hint, and not from the nodes' types.
  allowed_.allows_float32 = allowed_.allows_float32 && runtime_kind(arguments_) != "openvino";
  const std::optional<Scheme> scheme = chosen_scheme(arguments_);
  model_ = load_chosen_model(arguments_);
  require_supported(model_.graph);
  require_no_noise(model_.graph);
  session_ = open_session(arguments_);
  const bool is_as_typed = !scheme && options_.precision.changes_nothing();
  if (is_as_typed && !model_.is_built) {
    subject_.model.source = OnnxSource::open(arguments_.text("MODEL"), model_.graph.limits());
  }
  if (!subject_.model.source) {
    simplify_once(model_);
    convert_opset_for(model_, options_.precision);
  }
  options_.reference = chosen_reference(model_, arguments_);
  options_.as_shipped = false;
  samples_ = open_samples(model_.graph, judged_data(arguments_, model_));
  workspace_ = std::make_unique<Workspace>(model_.graph, *samples_, pool_,
                                           std::bind_front(&Progress::update, &progress_));
  if (scheme) {
    prepare_integers(*scheme);
  } else if (stays_quantized(model_.graph, options_.precision)) {
    prepare_stored();
  } else {
    prepare_floats();
  }
  put_in_runtime_form(subject_.model, arguments_);
  const DType format = subject_.own.format;
  session_->set_precision(is_integer(format) ? "int8" : std::string(flag_name_of(format)));
}

void ForeignJob::prepare_floats() {
  comparator_.emplace(make_comparator(model_.graph, *workspace_, options_));
  subject_.own = plumb::check(model_.graph, *workspace_, options_);
  subject_.model.graph = with_precision(model_.graph, options_.precision);
}

void ForeignJob::prepare_integers(const Scheme& scheme) {
  const Invocation invocation{arguments_, given_.out, given_.report};
  plan_ = quantize_chosen(model_, scheme, invocation, samples_.get()).plan;
  subject_ = {{lower(*plan_)}, check_planned(model_.graph, *plan_, *workspace_, options_).result};
  comparator_.emplace(
      integer_comparator(*workspace_, options_.reference ? *options_.reference : model_.graph,
                         Statistic::median(subject_.own.pass_mark_db, plan_->scheme.holds_out)));
}

void ForeignJob::prepare_stored() {
  const Graph reference = options_.reference
                              ? *options_.reference
                              : without_rounding(model_.graph, *workspace_, options_);
  IntegerCheck stored = check_stored(model_.graph, *workspace_, options_);
  subject_.own = std::move(stored.result);
  stored_format_ = stored.precision;
  comparator_.emplace(
      integer_comparator(*workspace_, reference, Statistic::median(subject_.own.pass_mark_db)));
  subject_.model.graph = model_.graph;
}

std::optional<ForeignJob::Repaired> ForeignJob::repair_precision() {
  std::optional<Repaired> repaired;
  if (plan_ && subject_.own.fails()) {
    repaired = repair_integers(*plan_);
  } else if (!plan_ && is_narrow_float(subject_.own.format)) {
    repaired = repair_floats();
  }
  if (repaired) {
    put_in_runtime_form(repaired->subject.model, arguments_);
  }
  return repaired;
}

std::optional<ForeignJob::Repaired> ForeignJob::repair_floats() {
  const FixResult fixed = plumb::fix(model_.graph, *workspace_, options_, allowed_);
  if (!fixed.graph || fixed.changes.empty()) {
    return std::nullopt;
  }
  Repaired repaired{
      {{*fixed.graph},
       {fixed.format, fixed.pass_mark_db, fixed.after, {}, fixed.notes, {}, fixed.doubts}}};
  for (const Change& change : fixed.changes) {
    repaired.changes.push_back({std::string(change.cause ? name_of(*change.cause) : "headroom"),
                                change.node, std::string(name_of(change.method)),
                                change.description});
  }
  return repaired;
}

std::optional<ForeignJob::Repaired> ForeignJob::repair_integers(const IntegerPlan& plan) {
  Calibrator calibrator = open_calibrator(model_, plan.scheme, arguments_, pool_);
  const IntegerFix fixed = fix_planned(model_.graph, plan, calibrator.workspace(), *workspace_,
                                       {options_.min_sqnr_db, !arguments_.has("--no-fp32")});
  if (!fixed.plan) {
    return std::nullopt;
  }
  Repaired repaired{{{lower(*fixed.plan)}, {subject_.own.format, fixed.pass_mark_db, fixed.after}}};
  for (const IntegerChange& change : fixed.changes) {
    repaired.changes.push_back(
        {std::string(name_of(change.cause)), change.node, change.method, change.description});
  }
  return repaired;
}

RuntimeCheck ForeignJob::check(bool layers) {
  draw_graph(given_, subject_.model.graph);
  const auto without_own_faults = [this] {
    std::optional<Repaired> repaired = repair_precision();
    return repaired ? std::optional(std::move(repaired->subject)) : std::nullopt;
  };
  RuntimeCheck check = check_on(subject_, *session_, *comparator_, {layers, without_own_faults});
  check.precision = plan_ ? plan_->scheme.name() : stored_format_;
  return check;
}

RuntimeFix ForeignJob::fix() {
  if (samples_->is_random() && !model_.graph.inputs().empty()) {
    fail(ErrorKind::Usage,
         "a repair can be verified only on real data; name some with --input PATH");
  }
  draw_graph(given_, subject_.model.graph);
  const std::optional<Repaired> repaired = repair_precision();
  RuntimeFix fix = fix_on(repaired ? repaired->subject : subject_, *session_, *comparator_);
  if (repaired && !repaired->changes.empty()) {
    fix.changes.insert(fix.changes.begin(), repaired->changes.begin(), repaired->changes.end());
    fix.after.result.notes.emplace_back(
        "the precision's own faults were repaired first, so 'before' is the runtime's result with "
        "those repairs");
  }
  return fix;
}

void ForeignJob::write_fixed(const RuntimeFix& fix) {
  const std::string path = arguments_.text("-o");
  // The very form that was verified.
  save_for_runtime(fix.model.graph, fix.model.source.get(), path, model_.info, &arguments_.files());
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
  std::string words =
      fmt::format("{}{} --precision {}", kind,
                  target.empty() ? "" : " --target " + shell_word(target), session_->precision());
  for (const std::string& setting : arguments_.all("--runtime-option")) {
    const auto [name, value] = split_setting(setting);
    words += " " + shell_word(fmt::format("--option={}{}", name, value.empty() ? "" : "=..."));
  }
  return words;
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
  if (check.result.layers.empty()) {
    suggest_reduce(invocation, job, check);
  }
  add_to_json(invocation.report, check, job.samples());
  job.report_all_notes(check.result.notes);
  return status_of(check.result.outcome());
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
  ForeignJob job(invocation, repairs);
  const RuntimeFix fix = job.fix();
  job.finish_work();
  if (!fix.after.result.fails()) {
    job.write_fixed(fix);
  }
  print_fix(invocation.out, fix, invocation.arguments.text("-o"));
  suggest_reduce(invocation, job, fix.after);
  add_to_json(invocation.report, fix, job.samples());
  job.report_all_notes(fix.after.result.notes);
  return status_of(fix.after.result.outcome());
}

}  // namespace plumb::cli
