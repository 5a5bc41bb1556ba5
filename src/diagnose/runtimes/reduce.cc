#include "diagnose/runtimes/reduce.h"

#include <random>

#include "candidates/counterparts.h"
#include "diagnose/runtimes/failure.h"
#include "diagnose/runtimes/made_up.h"
#include "diagnose/runtimes/miscompute.h"
#include "graph/data_flow.h"
#include "graph/rewrite.h"
#include "ops/quantized/quantize.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostReducedSteps = 40;
constexpr unsigned kRandomAttempts = 3;
/// With other values, the same fault makes an error of another size.
constexpr double kRandomSlackDb = 10;

/// Describes the fault from the reduced model alone, so that sharing it reveals nothing of the
/// rest.
std::string account_of(const Trial& trial, const Symptom& symptom) {
  if (trial.failure) {
    return fmt::format("It {}.{}", trial.failure->what, quote_message(*trial.failure));
  }
  std::vector<std::string> accounts;
  for (const Miscompute& fault : miscomputes_in(trial, symptom.under_db)) {
    const Finding finding = describe_miscompute(trial.graph(), fault, "the runtime");
    accounts.push_back(
        fmt::format("At {} ({}):\n{}", finding.node, finding.detail, finding.message));
  }
  return join(accounts, "\n");
}

ReducedModel reduction_of(Trial trial, const Symptom& symptom, const SourceFile* source) {
  const std::vector<std::string> names = value_names(trial.graph(), trial.graph().outputs());
  Recording expected = trial.replayer->run(trial.inputs, names).value_or(Recording());
  std::string account = account_of(trial, symptom);
  return {std::move(trial), std::move(expected), std::move(account), source};
}

/// A wrong result is to be explained, which takes a second input.
Trial try_variation(const Bisection& bisection, const Symptom& symptom, Graph graph,
                    Tensors inputs) {
  Tensors second = symptom.failure.empty() ? other_inputs(graph, inputs) : Tensors();
  return try_graph(std::move(graph), nullptr, std::move(inputs), bisection.session(),
                   bisection.workspace(), std::move(second));
}

/// The trial's graph with its arithmetic on shapes and constants folded, and unused inputs removed.
/// Weights keep their DequantizeLinear.
Graph with_known_values(const Trial& trial) {
  const Graph& graph = trial.graph();
  const std::vector<bool> is_data = depends_on_data(graph);
  std::vector<NodeId> known;
  std::vector<std::string> names;
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const Node& node = graph.node(id);
    const ValueId first = node.outputs[0];
    if (node.outputs.size() == 1 && !is_data[first] && !graph.is_output(first) &&
        !is_dequantize(*node.op)) {
      known.push_back(id);
      names.push_back(graph.value(first).name);
    }
  }
  const Recording values = trial.replayer->run(trial.inputs, names).value_or(Recording());
  Rewrite rewrite(graph);
  for (size_t i = 0; i < known.size(); ++i) {
    if (values.contains(names[i])) {
      rewrite.remove(known[i]);
      rewrite.set_constant(graph.node(known[i]).outputs[0], values.at(names[i]));
    }
  }
  return without_unused_inputs(std::move(rewrite).finish());
}

}  // namespace

std::optional<ReducedModel> reduce(const Bisection& bisection, const RuntimeFault& fault) {
  std::optional<FailingCut> culprit = fault.culprit;
  if (fault.last != kNone && (!culprit || culprit->piece.size() > 2)) {
    const Piece& within = culprit ? fault.culprit->piece : bisection.steps().all();
    culprit = isolate(bisection, fault.last, within, fault.symptom, kMostReducedSteps);
  }
  if (!culprit) {
    return std::nullopt;
  }

  const Trial& trial = culprit->trial;
  if (Graph folded = with_known_values(trial);
      folded.nodes().size() < trial.graph().nodes().size()) {
    Tensors inputs;
    for (const ValueId id : folded.inputs()) {
      inputs.push_back(bisection.value(id));
    }
    Trial smaller = try_variation(bisection, fault.symptom, std::move(folded), std::move(inputs));
    if (fault.symptom.shows_in(smaller)) {
      return reduction_of(std::move(smaller), fault.symptom, nullptr);
    }
  }
  return reduction_of(trial, fault.symptom, bisection.source());
}

std::optional<ReducedModel> with_random_weights(const Bisection& bisection,
                                                const RuntimeFault& fault,
                                                const ReducedModel& reduction) {
  const Graph& graph = reduction.trial.graph();
  Symptom symptom = fault.symptom;
  symptom.under_db += kRandomSlackDb;
  for (unsigned seed = 0; seed < kRandomAttempts; ++seed) {
    std::mt19937 random(seed);
    Tensors inputs;
    for (const Tensor& input : reduction.trial.inputs) {
      inputs.push_back(disguised_input(graph, graph.inputs()[inputs.size()], input, random));
    }
    Trial trial = try_variation(bisection, symptom, randomized(graph, random), std::move(inputs));
    if (symptom.shows_in(trial)) {
      ReducedModel shareable = reduction_of(std::move(trial), symptom, nullptr);
      shareable.has_random_weights = true;
      // Made-up indices may be out of range, and a runtime is right to refuse those.
      if (!shareable.expected.empty()) {
        return shareable;
      }
    }
  }
  return std::nullopt;
}

}  // namespace plumb
