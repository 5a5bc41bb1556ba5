#include <fmt/core.h>

#include "api/workflow.h"
#include "cli/commands.h"
#include "cli/export_options.h"
#include "cli/integer_options.h"
#include "cli/options.h"
#include "cli/precision_options.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

void write_engine(Model& model, const std::optional<Quantized>& quantized,
                  const Invocation& invocation) {
  std::string format;
  if (quantized) {
    write_quantized(model, quantized->plan, invocation);
    format = quantized->plan.scheme.name();
  } else {
    model.graph = with_chosen_precision(std::move(model.graph), invocation.arguments);
    write_model(model, invocation);
    format = format_name_of(model.graph);
    invocation.report["precision"] = precision_name_of(model.graph);
  }
  invocation.out.paragraph(fmt::format("Wrote {}: {} in {}.", invocation.arguments.text("-o"),
                                       counted(std::ssize(model.graph.nodes()), "node"), format));
}

ExitStatus build_unchecked(Model& model, const Invocation& invocation) {
  admit_no_check(invocation, {"--min-sqnr", "--reference", "--shape", "--round-inputs"});
  write_engine(model, std::nullopt, invocation);
  report_notes(invocation, model.notes);
  return ExitStatus::Done;
}

ExitStatus build_checked(Model& model, const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  CheckOptions options = chosen_check(arguments);
  options.reference = chosen_reference(model, arguments);
  const DataOptions data = judged_data(arguments, model);
  const auto samples = open_samples(model.graph, data);

  const Checked checked = check_chosen(model, *samples, options, arguments.text("-o"), invocation);
  const CheckResult& result = checked.check.result;
  invocation.out.line();
  if (may_write(result.outcome(), invocation)) {
    write_engine(model, checked.quantized, invocation);
  }
  report_notes_apart(invocation, {result.notes, model.notes, samples->notes()});
  return status_of_writing(result.outcome(), arguments);
}

ExitStatus run_build(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  require_exportable(arguments, {FileKind::Engine});
  Model model = load_simplified_model(arguments);
  require_supported(model.graph);
  record_origin(model, arguments);
  const bool has_data = arguments.has("--input") || arguments.has("--calibrate");
  if (chosen_scheme(arguments) && !has_data) {
    fail_without_calibration();
  }
  return has_data ? build_checked(model, invocation) : build_unchecked(model, invocation);
}

}  // namespace

Command build_command() {
  const OptionGroup result = {
      "Result",
      {{.name = "-o", .value = "OUT.plumb", .help = "The engine file to write.", .required = true},
       force_option()}};
  return {
      .name = "build",
      .summary = "Write an engine file, which every command and the library take",
      .description =
          "Writes the model at the chosen precision, with its names and the flags for pictures, "
          "as one file that runs on any CPU. Given data, it is checked first, as by `check`. One "
          "that fails is not written, and the exit status is 1.",
      .groups = {model_options(), result, precision_options(), quantizer_options(),
                 verdict_options(), data_options(), runtime_options()},
      .examples = {{"An engine as the model is typed", "plumb build model.onnx -o model.plumb"},
                   {"Float16, checked on pictures, and remembering how they are scaled",
                    "plumb build model.onnx --precision fp16 --input photos/ --scale 1/255 -o "
                    "model.plumb"}},
      .run = run_build};
}

}  // namespace plumb::cli
