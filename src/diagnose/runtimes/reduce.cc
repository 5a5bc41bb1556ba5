#include "diagnose/runtimes/reduce.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "candidates/counterparts.h"
#include "diagnose/runtimes/failure.h"
#include "diagnose/runtimes/miscompute.h"
#include "graph/data_flow.h"
#include "graph/rewrite.h"
#include "ops/bodies.h"
#include "ops/quantized/quantize.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostReducedSteps = 40;
constexpr unsigned kRandomAttempts = 3;
constexpr int64_t kFewestForStatistics = 16;
/// With other values, the same fault makes an error of another size.
constexpr double kRandomSlackDb = 10;

/// Describes the fault from the reduced model alone, so that sharing it reveals nothing of the
/// rest.
std::string account_of(const Trial& trial, const Symptom& symptom) {
  if (trial.failure) {
    return fmt::format("It {}.{}", trial.failure->what, quote_message(*trial.failure));
  }
  std::vector<std::string> accounts;
  for (const Miscompute& fault : find_miscomputes(*trial.replayer, trial.inputs, trial.outputs,
                                                  trial.errors, symptom.under_db)) {
    const Finding finding = describe_miscompute(trial.graph(), fault, "the runtime");
    accounts.push_back(
        fmt::format("At {} ({}):\n{}", finding.node, finding.detail, finding.message));
  }
  return join(accounts, "\n");
}

ReducedModel reduction_of(Trial trial, const Symptom& symptom, const OnnxSource* source) {
  const std::vector<std::string> names = value_names(trial.graph(), trial.graph().outputs());
  Recording expected = trial.replayer->run(trial.inputs, names).value_or(Recording());
  std::string account = account_of(trial, symptom);
  return {std::move(trial), std::move(expected), std::move(account), source};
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

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double deviation_of(std::vector<double> values) {
  const double mean = mean_of(values);
  for (double& value : values) {
    value = (value - mean) * (value - mean);
  }
  return std::sqrt(mean_of(values));
}

/// Normally distributed values that reveal only the original's mean, deviation and whether it has
/// negative values. Infinities and NaNs stay in place, so that masks still work.
Tensor made_up(const Tensor& original, std::mt19937& random) {
  std::vector<double> values = original.to_doubles();
  std::vector<double> finite = values;
  std::erase_if(finite, [](double value) { return !std::isfinite(value); });
  const auto [least, most] = std::minmax_element(finite.begin(), finite.end());
  if (finite.empty() || *least == *most) {
    return original;
  }
  std::normal_distribution<double> normal(mean_of(finite), deviation_of(finite));
  for (double& value : values) {
    if (std::isfinite(value)) {
      value = *least < 0 ? normal(random) : std::abs(normal(random));
    }
  }
  return Tensor::of(original.shape(), values).converted(original.dtype());
}

/// Whether it is a quantity, and not a size or an index.
bool is_quantity(const Graph& graph, ValueId id) {
  const std::vector<NodeId>& readers = graph.consumers(id);
  const DType type = graph.value(id).dtype;
  return is_float(type) || is_level_type(type) ||
         std::any_of(readers.begin(), readers.end(),
                     [&](NodeId reader) { return is_dequantize(*graph.node(reader).op); });
}

bool is_scale(const Graph& graph, ValueId id) {
  return std::any_of(graph.consumers(id).begin(), graph.consumers(id).end(), [&](NodeId reader) {
    const Node& node = graph.node(reader);
    return is_dequantize(*node.op) && node.inputs[1] == id;
  });
}

bool decides_a_shape(const Graph& graph, ValueId id) {
  return std::any_of(graph.consumers(id).begin(), graph.consumers(id).end(), [&](NodeId reader) {
    const Node& node = graph.node(reader);
    const auto position =
        std::find(node.inputs.begin(), node.inputs.end(), id) - node.inputs.begin();
    return node.op->traits().shape_inputs.contains(static_cast<size_t>(position));
  });
}

/// A shareable replacement for a constant or an input. Scales become their mean, so that a bias
/// scale still equals the input scale times the weight scale.
Tensor disguised(const Graph& graph, ValueId id, const Tensor& original, std::mt19937& random) {
  if (original.size() < 2 || !is_quantity(graph, id) || decides_a_shape(graph, id)) {
    return original;
  }
  if (!is_scale(graph, id)) {
    return made_up(original, random);
  }
  const std::vector<double> means(static_cast<size_t>(original.size()),
                                  mean_of(original.to_doubles()));
  return Tensor::of(original.shape(), means).converted(original.dtype());
}

/// Uniform values that reveal only whether the original has negative values, and its peak rounded
/// down to a power of two.
Tensor of_like_magnitude(const Tensor& original, std::mt19937& random) {
  std::vector<double> values = original.to_doubles();
  double least = 0;
  double peak = 0;
  for (const double value : values) {
    least = std::min(least, value);
    peak = std::isfinite(value) ? std::max(peak, std::abs(value)) : peak;
  }
  const double bound = peak > 0 ? std::exp2(std::floor(std::log2(peak))) : 0;
  std::uniform_real_distribution<double> uniform(least < 0 ? -bound : 0, bound);
  for (double& value : values) {
    const double drawn = is_float(original.dtype()) ? uniform(random) : std::round(uniform(random));
    value = std::isfinite(value) ? drawn : value;
  }
  return Tensor::of(original.shape(), values).converted(original.dtype());
}

/// A shareable replacement for an input. Inputs are the user's data, so this also replaces
/// integers, as token ids reveal text, and small tensors, whose mean and deviation reveal their
/// values.
Tensor disguised_input(const Graph& graph, ValueId id, const Tensor& original,
                       std::mt19937& random) {
  if (decides_a_shape(graph, id) || is_scale(graph, id) ||
      (is_quantity(graph, id) && original.size() >= kFewestForStatistics)) {
    return disguised(graph, id, original, random);
  }
  return of_like_magnitude(original, random);
}

Graph randomized(const Graph& graph, std::mt19937& random) {
  Rewrite rewrite(graph);
  for (ValueId id = 0; id < graph.values().size(); ++id) {
    if (graph.constant(id)) {
      rewrite.set_constant(id, disguised(graph, id, graph.constant(id), random));
    }
  }
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    if (!bodies_of(graph.node(id)).empty()) {
      const auto in_body = [&](const Graph& body) { return randomized(body, random); };
      rewrite.replace({id}, {with_bodies(graph.node(id), in_body)});
    }
  }
  return std::move(rewrite).finish();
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
    Trial smaller = try_graph(std::move(folded), nullptr, std::move(inputs), bisection.session(),
                              bisection.workspace());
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
    Trial trial = try_graph(randomized(graph, random), nullptr, std::move(inputs),
                            bisection.session(), bisection.workspace());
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
