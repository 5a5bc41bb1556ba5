#include "cli/commands.h"
#include "cli/export_options.h"
#include "cli/integer_options.h"
#include "cli/options.h"
#include "cli/precision_options.h"
#include "kernels/thread_pool.h"
#include "report/integer_report.h"
#include "report/progress.h"
#include "report/surgery_report.h"
#include "support/error.h"
#include "support/text.h"
#include "surgery/surgery.h"

namespace plumb::cli {
namespace {

OptionGroup surgery_options() {
  return {
      "Surgery",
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
                "by (attribute=value, ...). Each is checked on the data.",
        .repeatable = true},
       {.name = "--min-sqnr",
        .value = "DB",
        .help =
            "The pass mark for a replacement, as signal to error against its block. Default: 60."},
       {.name = "--fold",
        .help = "Fold constants and, if --shape or the model fixes every input, shapes."}}};
}

Surgery chosen_surgery(const Arguments& arguments) {
  Surgery surgery{.added_outputs = arguments.all("--add-output"),
                  .new_inputs = arguments.all("--from"),
                  .shapes = arguments.all("--shape"),
                  .fold = arguments.has("--fold")};
  for (const std::string& rule : arguments.all("--replace")) {
    surgery.replace.replacements.push_back(
        within("--replace", [&] { return parse_replacement(rule); }));
  }
  surgery.replace.make = std::bind_front(&PluginSet::make, chosen_plugins(arguments));
  const std::optional<double> mark = arguments.number("--min-sqnr");
  require_pass_mark(mark, "--min-sqnr");
  surgery.replace.min_sqnr_db = mark.value_or(surgery.replace.min_sqnr_db);
  if (surgery.replace.replacements.empty() &&
      (mark || (arguments.has("--input") && !chosen_scheme(arguments)))) {
    fail(ErrorKind::Usage,
         "convert uses {} only to check --replace; `plumb fix` writes a precision that is checked "
         "on data",
         mark ? "--min-sqnr" : "--input");
  }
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
  choose_opset(model, invocation.arguments);
  model.graph = with_chosen_precision(std::move(model.graph), invocation.arguments);
  write_model(model, invocation);
  invocation.report["precision"] = flag_name_of(coarsest_type(model.graph));
  say_written(model, name_of(coarsest_type(model.graph)), invocation);
  advise_on_runtime(model.graph, invocation, model.notes);
}

void write_integers(Model& model, const Scheme& scheme, const Invocation& invocation) {
  const Quantized quantized = quantize_chosen(model, scheme, invocation);
  write_quantized(model, quantized.plan, invocation);
  say_written(model, scheme.name(), invocation);
  print_tuning(invocation.out, quantized.steps);
  advise_on_integers(model, quantized.plan, invocation);
}

ExitStatus run(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const std::optional<Scheme> scheme = chosen_scheme(arguments);
  const bool is_lowered = scheme || !chosen_precision(arguments).changes_nothing();
  const Surgery surgery = chosen_surgery(arguments);
  require_exportable(arguments, {FileKind::Onnx});
  Model model = load_chosen_model(arguments);
  ReplaceResult edited = operate_on(model, surgery, arguments);
  add_to_json(invocation.report, edited);
  if (!edited.findings.empty()) {
    print_surgery(invocation.out, edited);
    report_notes_apart(invocation, {edited.notes});
    return ExitStatus::Wrong;
  }
  model.graph = std::move(edited.graph);
  model.notes.insert(model.notes.end(), edited.notes.begin(), edited.notes.end());
  // Lowering follows the same folding as in `check`, so that what was checked is what is written.
  if (is_lowered) {
    simplify_once(model);
  }
  if (scheme) {
    write_integers(model, *scheme, invocation);
  } else {
    write_floats(model, invocation);
  }
  print_surgery(invocation.out, edited);
  if (scheme || (is_lowered && is_narrow_float(coarsest_type(model.graph)))) {
    model.notes.push_back(
        fmt::format("it was neither checked nor repaired; to check it: plumb check {} --reference "
                    "{} --input DATA",
                    shell_word(arguments.text("-o")), shell_word(arguments.text("MODEL"))));
  }
  report_notes(invocation, model.notes);
  return ExitStatus::Done;
}

}  // namespace

Command convert_command() {
  return {.name = "convert",
          .summary = "Write a model as ONNX: translated, cut, edited or at another precision",
          .description =
              "Writes standard ONNX with the model's own names, metadata, dynamic dimensions and "
              "input and output types. Replacements are checked; a change of precision is not. "
              "--shape fixes the sizes of inputs.",
          .groups = {model_options(), export_options("OUT.onnx"), precision_options(),
                     quantizer_options(), surgery_options(), data_options(), runtime_options()},
          .examples =
              {{"Float16, with the normalizations in float32",
                "plumb convert model.onnx --precision fp16 --layer-precision '*norm*=fp32' "
                "-o model.fp16.onnx"},
               {"The part that computes one tensor",
                "plumb convert model.onnx --output features -o backbone.onnx"},
               {"Every upsample scope as one Resize",
                "plumb convert yolo.pb --replace 'upsample=Resize(mode=nearest)' -o yolo.onnx"}},
          .run = run};
}

}  // namespace plumb::cli
