#include "api/workflow.h"
#include "cli/commands.h"
#include "cli/export_options.h"
#include "cli/integer_options.h"
#include "cli/options.h"
#include "cli/precision_options.h"
#include "kernels/thread_pool.h"
#include "report/check_report.h"
#include "report/progress.h"
#include "support/error.h"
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
    format = name_of(coarsest_type(model.graph));
    invocation.report["precision"] = flag_name_of(coarsest_type(model.graph));
  }
  invocation.out.paragraph(fmt::format("Wrote {}: {} in {}.", invocation.arguments.text("-o"),
                                       counted(std::ssize(model.graph.nodes()), "node"), format));
}

ExitStatus build_unchecked(Model& model, const Invocation& invocation) {
  for (const char* option : {"--min-sqnr", "--reference", "--shape", "--round-inputs"}) {
    if (invocation.arguments.has(option)) {
      fail(ErrorKind::Usage, "{} is for checking the engine, which needs data; add --input PATH",
           option);
    }
  }
  write_engine(model, std::nullopt, invocation);
  if (is_narrow_float(coarsest_type(model.graph))) {
    model.notes.emplace_back("it was not checked; with --input DATA it would be");
  }
  report_notes(invocation, model.notes);
  return ExitStatus::Done;
}

ExitStatus build_checked(Model& model, const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;

  const CheckOptions options = chosen_check(arguments);
  note_chosen_reference(model, arguments);
  const DataOptions data = judged_data(arguments, model);
  const auto samples = open_samples(model.graph, data);

  const Checked checked = check_chosen(model, *samples, options, arguments.text("-o"), invocation);
  const CheckResult& result = checked.check.result;
  invocation.out.line();
  const bool is_refused = forbids_building(result);
  if (is_refused) {
    invocation.out.paragraph("An output is not finite, so nothing was written.");
  } else {
    write_engine(model, checked.quantized, invocation);
    if (result.fails()) {
      invocation.out.warning(
          "the engine is under the pass mark; `plumb fix` writes a repaired one");
    }
  }
  report_notes_apart(invocation, {result.notes, model.notes, samples->notes()});
  return is_refused ? ExitStatus::Wrong : ExitStatus::Done;
}

ExitStatus run(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  require_exportable(arguments, {FileKind::Engine});
  Model model = load_simplified_model(arguments);
  require_supported(model.graph);
  record_origin(model, arguments);
  const bool has_data = arguments.has("--input") || arguments.has("--calibrate");
  if (chosen_scheme(arguments) && !has_data) {
    fail(ErrorKind::Usage,
         "integer ranges are learned from real data; name some with --calibrate PATH");
  }
  return has_data ? build_checked(model, invocation) : build_unchecked(model, invocation);
}

}  // namespace

Command build_command() {
  const OptionGroup result = {"Result",
                              {{.name = "-o",
                                .value = "OUT.plumb",
                                .help = "The engine file to write.",
                                .required = true}}};
  return {
      .name = "build",
      .summary = "Write an engine file, which every command and the library take",
      .description =
          "Writes the model at the chosen precision, with its names and the flags for pictures, "
          "as one file that runs on any CPU. Given data, it is checked first: if an output is not "
          "finite, nothing is written and the exit status is 1; under the pass mark, it is "
          "written with a warning.",
      .groups = {model_options(), result, precision_options(), quantizer_options(),
                 verdict_options(), data_options(), runtime_options()},
      .examples = {{"An engine as the model is typed", "plumb build model.onnx -o model.plumb"},
                   {"Float16, checked on pictures, and remembering how they are scaled",
                    "plumb build model.onnx --precision fp16 --input photos/ --scale 1/255 -o "
                    "model.plumb"}},
      .run = run};
}

}  // namespace plumb::cli
