#include "diagnose/floats/winograd.h"

#include <fmt/core.h>

#include "support/text.h"

namespace plumb {
namespace {

std::vector<std::string> winograd_layers(const Graph& graph, Workspace& workspace,
                                         const Sample& sample) {
  const Engine engine(graph);
  Context context(engine, workspace.pool());
  std::vector<std::string> names;
  for (const StepProfile& step : context.profile(workspace.feed(graph, sample))) {
    if (step.kernel.starts_with("winograd") && !step.nodes.empty()) {
      names.push_back(step.nodes.front());
    }
  }
  return names;
}

}  // namespace

std::optional<Finding> explain_winograd(const MixedModel& model, Comparator& comparator,
                                        Score failure, double pass_mark_db) {
  if (model.format() != DType::Float32) {
    return std::nullopt;
  }
  Workspace& workspace = comparator.workspace();
  const double direct_db = comparator.compare(model.lowered(), workspace.all_samples()).score().db;
  if (direct_db < pass_mark_db) {
    return std::nullopt;
  }
  const Sample sample = workspace.samples().load(failure.sample);
  const std::vector<std::string> layers = winograd_layers(model.lowered(), workspace, sample);
  if (layers.empty()) {
    return std::nullopt;
  }
  return Finding{
      .cause = Cause::PrecisionLoss,
      .node = layers.front(),
      .detail = "Conv, by Winograd's method",
      .message = fmt::format(
          "Winograd's method changes the last places of {}, and the network magnifies them.\n"
          "Confirmed: with the direct method, the outputs are {}{}.",
          listed(layers, 4), direct_db >= kExactDb ? "" : "at ", describe_db(direct_db)),
      .remedy =
          "Set PLUMB_WINOGRAD=0 wherever plumb checks or runs this model. Another runtime rounds "
          "in its own order, so check the model there too, with <<on>>.",
      .sample = sample.origin};
}

}  // namespace plumb
