#include "cli/commands.h"
#include "cli/options.h"
#include "cli/shape_errors.h"
#include "cli/tidl_options.h"
#include "data/input_spec.h"
#include "graph/rewrite.h"
#include "ops/shape_walk.h"
#include "report/inspection_report.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

constexpr size_t kMostSamplesInspected = 100;

Inspection inspect_with_data(const Graph& graph, const DataOptions& data) {
  const auto samples = open_samples(graph, data);
  const Sample sample = telling_sample(graph, *samples, kMostSamplesInspected);
  Inspection inspection = inspect(graph, operands_of(sample.inputs));
  for (Finding& finding : inspection.findings) {
    finding.sample = sample.origin;
  }
  if (samples->size() > 1) {
    inspection.notes.push_back(fmt::format("The shapes are those of {}.", sample.origin));
  }
  if (samples->size() > kMostSamplesInspected && inspection.findings.empty()) {
    inspection.notes.push_back(
        fmt::format("Only the first {} of {} were tried.", kMostSamplesInspected,
                    counted(static_cast<int64_t>(samples->size()), "sample")));
  }
  return inspection;
}

Inspection inspect_with_shapes(const Graph& graph, const std::vector<std::string>& shapes) {
  Rewrite narrowed(graph);
  std::vector<Operand> operands;
  bool is_complete = true;
  for (const InputSpec& spec : input_specs(graph, shapes)) {
    narrowed.set_declared(graph.inputs()[operands.size()], spec.shape);
    Operand& operand = operands.emplace_back(Operand{.dtype = spec.dtype});
    is_complete = is_complete && spec.shape;
    for (const Dim& dim : spec.shape.value_or(DeclaredShape())) {
      is_complete = is_complete && dim.is_fixed();
      operand.shape.push_back(dim.size);
    }
  }
  return is_complete ? inspect(graph, std::move(operands)) : inspect(std::move(narrowed).finish());
}

Inspection inspect_as_asked(const Graph& graph, const DataOptions& data) {
  if (!data.inputs.empty()) {
    return inspect_with_data(graph, data);
  }
  return data.shapes.empty() ? inspect(graph) : inspect_with_shapes(graph, data.shapes);
}

ExitStatus run_inspect(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  if (arguments.has("--operators")) {
    print_operators(invocation.out);
    return ExitStatus::Done;
  }
  if (!arguments.has("MODEL")) {
    fail(ErrorKind::Usage, "MODEL is required: `plumb inspect model.onnx`");
  }
  require_sound_table(arguments);
  const Model model = load_model_to_describe(arguments);
  Inspection inspection = inspect_as_asked(model.graph, chosen_data(arguments, model));
  const std::vector<Value>& values = model.graph.values();
  if (std::any_of(values.begin(), values.end(),
                  [](const Value& value) { return value.name.ends_with(":nchw"); })) {
    inspection.notes.emplace_back(
        "Layers hold TensorFlow's tensor NAME with its channels first, as NAME:nchw, and their "
        "shapes are shown so. --output NAME gives it in TensorFlow's layout.");
  }
  print_inspection(invocation.out, model, inspection, arguments.has("--layers"));
  add_inspection(invocation.report, model, inspection);
  write_chosen_table(model, inspection, invocation);
  report_notes_apart(invocation, {inspection.notes, model.notes});
  return status_of(inspection.outcome());
}

}  // namespace

Command inspect_command() {
  OptionGroup model = model_options();
  model.options.front().required = false;  // --operators needs none
  OptionGroup listing = {
      "Listing",
      {{.name = "--layers", .help = "List every layer and tensor, however many there are."},
       {.name = "--operators",
        .help = "List the operators that plumb can run, and nothing else."}}};
  for (const Option& option : table_options()) {
    listing.options.push_back(option);
  }
  return {.name = "inspect",
          .summary = "Show a model's bindings, layers and shapes, and trace shape errors",
          .description =
              "Works out every shape without running the model. It shows inputs and outputs, "
              "parameters, multiply-accumulates and all unsupported operators. Where sizes do not "
              "fit, it names the node that made the wrong one, and exits with status 1. For a "
              "model that plumb cannot run, the status is 3.",
          .groups = {model, listing, data_options()},
          .examples = {{"What does this model take and give?", "plumb inspect model.onnx"},
                       {"Does it work at another size?",
                        "plumb inspect model.onnx --shape images=4x3x480x640"},
                       {"Every layer, with the shapes of real data",
                        "plumb inspect model.onnx --input sample.npz --layers"}},
          .run = run_inspect};
}

}  // namespace plumb::cli
