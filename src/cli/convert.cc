#include "cli/commands.h"
#include "cli/export_options.h"
#include "cli/options.h"
#include "cli/precision_options.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

ExitStatus run(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const bool is_lowered = !chosen_precision(arguments).changes_nothing();
  require_exportable(arguments, {FileKind::Onnx});
  // Lowering follows the same folding as in `check`, so that what was checked is what is written.
  Model model = is_lowered ? load_simplified_model(arguments) : load_chosen_model(arguments);
  choose_opset(model, arguments);
  model.graph = with_chosen_precision(std::move(model.graph), arguments);
  write_model(model, invocation);

  const std::string path = arguments.text("-o");
  const DType format = coarsest_type(model.graph);
  invocation.out.paragraph(fmt::format("Wrote {}: {} in {}, at opset {}.", path,
                                       counted(std::ssize(model.graph.nodes()), "node"),
                                       name_of(format), model.graph.opset()));
  advise_on_runtime(model.graph, invocation, model.notes);
  if (is_lowered && is_narrow_float(format)) {
    model.notes.push_back(
        fmt::format("it was neither checked nor repaired; to check it: plumb check {} --reference "
                    "{} --input DATA",
                    shell_word(path), shell_word(arguments.text("MODEL"))));
  }
  report_notes(invocation, model.notes);
  return ExitStatus::Done;
}

}  // namespace

Command convert_command() {
  return {.name = "convert",
          .summary = "Write a model as ONNX, at a precision or opset, without repairing it",
          .description =
              "Writes standard ONNX with the model's own names, metadata, dynamic dimensions and "
              "input and output types. Nothing is run, so nothing is checked.",
          .groups = {model_options(), export_options("OUT.onnx"), precision_options()},
          .examples = {{"Float16, with the normalizations in float32",
                        "plumb convert model.onnx --precision fp16 --layer-precision '*norm*=fp32' "
                        "-o model.fp16.onnx"},
                       {"The part that computes one tensor",
                        "plumb convert model.onnx --output features -o backbone.onnx"}},
          .run = run};
}

}  // namespace plumb::cli
