#include "cli/commands.h"
#include "cli/export_options.h"
#include "cli/integer_options.h"
#include "cli/options.h"
#include "cli/precision_options.h"
#include "kernels/thread_pool.h"
#include "report/findings.h"
#include "report/progress.h"
#include "report/surgery_report.h"
#include "support/error.h"
#include "support/text.h"
#include "surgery/surgery.h"

namespace plumb::cli {
namespace {

OptionGroup surgery_options() {
  return {"Surgery",
          {{.name = "--from",
            .value = "TENSOR",
            .help = "Make this tensor an input, and drop what led to it.",
            .repeatable = true},
           {.name = "--add-output",
            .value = "TENSOR",
            .help = "Add this tensor to the outputs.",
            .repeatable = true},
           {.name = "--replace",
            .value = "PATTERN=OP",
            .help = "Replace each name scope that matches with one operator, which may be followed "
                    "by (attribute=value, ...). Each is checked on the data, against a pass mark "
                    "of 60 dB or --min-sqnr.",
            .repeatable = true},
           {.name = "--fold",
            .help = "Fold constants and, if --shape or the model fixes every input, shapes."}}};
}

Surgery chosen_surgery(const Arguments& arguments) {
  Surgery surgery{.added_outputs = arguments.all("--add-output"),
                  .new_inputs = arguments.all("--from"),
                  .shapes = arguments.all("--shape"),
                  .fold = arguments.has("--fold"),
                  .force = arguments.has("--force")};
  for (const std::string& rule : arguments.all("--replace")) {
    surgery.replace.replacements.push_back(
        within("--replace", [&] { return parse_replacement(rule); }));
  }
  surgery.replace.make = std::bind_front(&PluginSet::make, chosen_plugins(arguments));
  const std::optional<double> mark = arguments.number("--min-sqnr");
  require_pass_mark(mark, "--min-sqnr");
  surgery.replace.min_sqnr_db = mark.value_or(surgery.replace.min_sqnr_db);
  return surgery;
}

ReplaceResult operate_on(const Model& model, const Surgery& surgery, const Arguments& arguments) {
  ThreadPool pool(chosen_threads(arguments));
  Progress progress;
  const auto open = [&](const Graph& graph) {
    return open_samples(graph, chosen_data(arguments, model));
  };
  return operate(model.graph, surgery, open, pool, std::bind_front(&Progress::update, &progress));
}

void say_written(const Model& model, std::string_view format, const Invocation& invocation) {
  invocation.out.paragraph(
      fmt::format("Wrote {}: {} in {}, at opset {}.", invocation.arguments.text("-o"),
                  counted(std::ssize(model.graph.nodes()), "node"), format, model.graph.opset()));
}

void write_floats(Model& model, const Invocation& invocation) {
  model.graph = with_chosen_precision(std::move(model.graph), invocation.arguments);
  write_float_model(model, invocation);
  invocation.report["precision"] = precision_name_of(model.graph);
  say_written(model, format_name_of(model.graph), invocation);
  advise_on_runtime(model.graph, invocation, model.notes);
}

void write_integers(Model& model, const IntegerPlan& plan, const Invocation& invocation) {
  write_quantized(model, plan, invocation);
  say_written(model, plan.scheme.name(), invocation);
  advise_on_integers(model, plan, invocation);
}

bool is_lowered(const Arguments& arguments) {
  return chosen_scheme(arguments) || !chosen_precision(arguments).changes_nothing();
}

/// Replacements have a check of their own, which is enough where nothing else changes.
bool asks_for_check(const Arguments& arguments) {
  return is_lowered(arguments) || arguments.has("--reference") || !arguments.has("--replace");
}

bool has_data(const Arguments& arguments) {
  return arguments.has("--input") || (arguments.has("--calibrate") && is_lowered(arguments));
}

/// Edits the model, which gains their notes.
ReplaceResult edit(Model& model, const Surgery& surgery, const Invocation& invocation) {
  ReplaceResult edited = operate_on(model, surgery, invocation.arguments);
  print_surgery(invocation.out, edited);
  add_to_json(invocation.report, edited);
  model.graph = std::move(edited.graph);
  model.notes.insert(model.notes.end(), edited.notes.begin(), edited.notes.end());
  return edited;
}

/// The edits' findings and doubts join those of the check.
Checked check_edited(Model& model, const ReplaceResult& edited, const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  within("the model can be written only without --input, since it cannot be checked",
         [&] { require_supported(model.graph); });
  CheckOptions options = chosen_check(arguments);
  options.reference = chosen_reference(model, arguments);
  const auto samples = open_samples(model.graph, judged_data(arguments, model));
  // `fix` makes no edits, so it would be given another model.
  const bool is_edited =
      arguments.has("--from") || arguments.has("--add-output") || arguments.has("--replace");
  Checked checked =
      check_chosen(model, *samples, options,
                   is_edited ? std::nullopt : std::optional(arguments.text("-o")), invocation);
  CheckResult& result = checked.check.result;
  result.findings.insert(result.findings.end(), edited.findings.begin(), edited.findings.end());
  result.doubts.insert(result.doubts.end(), edited.doubts.begin(), edited.doubts.end());
  add_outcome(invocation.report, result.outcome(), result.doubts);
  invocation.report["findings"] = to_json(result.findings);
  for (const std::vector<std::string>& notes : {result.notes, samples->notes()}) {
    model.notes.insert(model.notes.end(), notes.begin(), notes.end());
  }
  invocation.out.line();
  return checked;
}

Outcome lower_check_and_write(Model& model, const ReplaceResult& edited,
                              const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  // Lowering follows the same folding as in `check`, so that both judge the same graph.
  if (is_lowered(arguments)) {
    simplify_once(model);
  }
  if (!chosen_scheme(arguments)) {
    choose_opset(model, arguments);
  }
  std::optional<Checked> checked;
  if (has_data(arguments) && asks_for_check(arguments)) {
    checked = check_edited(model, edited, invocation);
  }
  const Outcome outcome = checked ? checked->result().outcome() : edited.outcome();
  if (!may_write(outcome, invocation)) {
    return outcome;
  }
  if (checked && checked->quantized) {
    write_integers(model, checked->quantized->plan, invocation);
  } else {
    write_floats(model, invocation);
  }
  return outcome;
}

ExitStatus run_convert(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  if (chosen_scheme(arguments) && !has_data(arguments)) {
    fail_without_calibration();
  }
  const Surgery surgery = chosen_surgery(arguments);
  require_exportable(arguments, {FileKind::Onnx});
  Model model = load_chosen_model(arguments);
  if (!has_data(arguments) && asks_for_check(arguments)) {
    std::vector<std::string> idle_options = {"--reference"};
    if (!arguments.has("--replace")) {
      idle_options.emplace_back("--min-sqnr");
    }
    admit_no_check(invocation, idle_options);
  }
  const ReplaceResult edited = edit(model, surgery, invocation);
  Outcome outcome = edited.outcome();
  if (outcome != Outcome::Fail || surgery.force) {
    outcome = lower_check_and_write(model, edited, invocation);
  } else {
    invocation.out.line();
    say_not_written(invocation.out);
  }
  report_notes(invocation, model.notes);
  return status_of_writing(outcome, arguments);
}

}  // namespace

Command convert_command() {
  OptionGroup result = export_options("OUT.onnx");
  result.options.push_back(force_option());
  return {.name = "convert",
          .summary = "Write a model as ONNX: translated, cut, edited or at another precision",
          .description =
              "Writes standard ONNX with the model's own names, metadata, dynamic dimensions and "
              "input and output types. Given data, it is checked first, as by `check`. One that "
              "fails is not written, and the exit status is 1. "
              "--shape fixes the sizes of inputs.",
          .groups = {model_options(), result, precision_options(), quantizer_options(),
                     surgery_options(), verdict_options(), data_options(), runtime_options()},
          .examples =
              {{"Float16, with the normalizations in float32",
                "plumb convert model.onnx --precision fp16 --layer-precision '*norm*=fp32' "
                "-o model.fp16.onnx"},
               {"The part that computes one tensor",
                "plumb convert model.onnx --output features -o backbone.onnx"},
               {"Every upsample scope as one Resize",
                "plumb convert yolo.pb --replace 'upsample=Resize(mode=nearest)' -o yolo.onnx"}},
          .run = run_convert};
}

}  // namespace plumb::cli
