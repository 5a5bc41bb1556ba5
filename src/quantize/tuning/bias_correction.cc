#include "quantize/tuning/bias_correction.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <unordered_map>

#include "engine/stepper.h"
#include "graph/rewrite.h"
#include "measure/channels.h"
#include "ops/registry.h"
#include "ops/shape_walk.h"
#include "quantize/lower.h"

namespace plumb {
namespace {

/// Bounds on the samples that run side by side: on their number, their multiply-accumulates and
/// their memory, for which each is taken to need `kLiveTensors` of the largest tensor.
constexpr double kFewestAbreast = 12;
constexpr double kMostAbreast = 32;
constexpr double kMacsAbreast = 15e9;
constexpr double kBytesAbreast = 256 << 20;
constexpr double kLiveTensors = 4;

/// A channel that is seldom positive counts as this often, lest a few values move its bias far.
constexpr double kLeastPositiveShare = 0.1;

using Means = std::vector<double>;

SampleIds choose_abreast(const IntegerPlan& plan, const Workspace& workspace) {
  const ShapeWalk shapes(plan.graph(),
                         operands_of(workspace.feed(plan.graph(), workspace.load(0))));
  double bytes = 1;
  for (const WeightedLayer& layer : plan.layout().layers) {
    bytes = std::max(bytes, kLiveTensors * sizeof(float) *
                                static_cast<double>(element_count(shapes[layer.result].shape)));
  }
  const double affordable = std::clamp(kMacsAbreast / static_cast<double>(shapes.macs() + 1),
                                       kFewestAbreast, kMostAbreast);
  const size_t total = workspace.samples().size();
  const size_t count = std::clamp<size_t>(
      static_cast<size_t>(std::min(affordable, kBytesAbreast / bytes)), 1, total);
  // From the end, so that they are mostly not those on which tuning measures the gain.
  SampleIds samples;
  for (size_t i = 0; i < count; ++i) {
    samples.push_back(total - 1 - i * total / count);
  }
  return samples;
}

/// The mean of each channel's errors, drawn towards zero as far as it may be chance.
std::vector<float> reliable_errors(const std::vector<Means>& actual,
                                   const std::vector<Means>& wanted) {
  const auto count = static_cast<double>(actual.size());
  const auto is_alike = [&](const Means& means) { return means.size() == actual.front().size(); };
  if (actual.empty() || actual.size() != wanted.size() || !std::ranges::all_of(actual, is_alike) ||
      !std::ranges::all_of(wanted, is_alike)) {
    return {};
  }
  std::vector<float> errors;
  for (size_t channel = 0; channel < actual.front().size(); ++channel) {
    double mean = 0;
    double square = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
      const double error = actual[i][channel] - wanted[i][channel];
      mean += error / count;
      square += error * error / count;
    }
    const double chance = (square - mean * mean) / std::max(count - 1, 1.0);
    errors.push_back(mean * mean > chance ? static_cast<float>(mean - chance / mean) : 0);
  }
  return errors;
}

/// Whether the node passes little of what is negative.
bool rectifies(const Graph& graph, const Node& node) {
  constexpr float kFaintSlope = 0.2F;
  if (node.op->is("Clip")) {
    const Tensor& low = graph.constant(node.input(1));
    return low.size() == 1 && low.to_double() == 0;
  }
  return node.op->is_any({"Relu", "HardSwish", "Swish", "Gelu", "Mish"}) ||
         (node.op->is("LeakyRelu") && std::abs(node.op->attribute("alpha", 0.01F)) <= kFaintSlope);
}

bool is_rectified(const Graph& graph, const WeightedLayer& layer) {
  const ValueId sums = graph.node(layer.bias_node).outputs.front();
  const std::vector<NodeId>& readers = graph.consumers(sums);
  const auto is_rectifier = [&](NodeId id) {
    // SiLU and GELU are often spelled as a product of the sums and a function of them.
    return rectifies(graph, graph.node(id)) || (graph.node(id).op->is("Mul") && readers.size() > 1);
  };
  return sums != layer.result && std::ranges::any_of(readers, is_rectifier);
}

/// A layer's channel means on each sample. Before a rectifier only the positive side counts: most
/// values lie below zero, and their errors, which reach nothing, would decide the correction.
struct Track {
  int64_t axis = 1;
  bool is_rectified = false;
  std::vector<Means> means;
  std::vector<Means> shares;  // of positive values, if it is rectified
  std::vector<float> errors;

  void add(const Observed& sums) {
    const size_t stored = stored_axis(sums, axis);
    means.push_back(is_rectified ? rectified_means(sums.stored, stored)
                                 : channel_means(sums.stored, stored));
    if (is_rectified) {
      shares.push_back(positive_shares(sums.stored, stored));
    }
  }

  void find_errors(const Track& wanted) {
    errors = reliable_errors(means, wanted.means);
    // A bias moves a rectified mean only by the share of values that are positive. That changes as
    // the bias moves, and the larger share does not overshoot.
    for (size_t channel = 0; channel < errors.size() && is_rectified; ++channel) {
      errors[channel] /= static_cast<float>(
          std::max({share(channel), wanted.share(channel), kLeastPositiveShare}));
    }
  }

  double share(size_t channel) const {
    double sum = 0;
    for (const Means& of_sample : shares) {
      sum += of_sample[channel];
    }
    return sum / static_cast<double>(shares.size());
  }
};

/// Notes the channel means of the layers' results, and takes their errors from the Identity nodes
/// that follow them.
class Corrector final : public Observer {
 public:
  explicit Corrector(const IntegerPlan& plan) {
    for (const WeightedLayer& layer : plan.layout().layers) {
      if (layer.bias_node != kNone) {
        tracks_[plan.graph().node(layer.bias_node).name] = {
            layer.result_axis, !plan.scheme.is_prescribed && is_rectified(plan.graph(), layer)};
      }
    }
  }

  /// Null for a node that is not corrected.
  Track* track(const std::string& node) {
    const auto found = tracks_.find(node);
    return found == tracks_.end() ? nullptr : &found->second;
  }

  void after_node(const Graph& graph, const Node& node, std::span<Observed> results) override {
    Observed& result = results.front();
    if (result.stored.size() == 0) {
      return;
    }
    if (Track* own = track(node.name)) {
      own->add(result);
    }
    const NodeId before = node.op->is("Identity") ? graph.producer(node.inputs.front()) : kNone;
    if (const Track* of_layer = before == kNone ? nullptr : track(graph.node(before).name);
        of_layer != nullptr && !of_layer->errors.empty()) {
      subtract_from_channels(result.stored, stored_axis(result, of_layer->axis), of_layer->errors);
    }
  }

 private:
  std::unordered_map<std::string, Track> tracks_;
};

/// With an Identity after each corrected layer, before which the runs can wait for each other.
Graph with_pauses(const Graph& graph, Corrector& corrector) {
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    if (Node layer = graph.node(id); corrector.track(layer.name) != nullptr) {
      Node identity{.op = make_op({.type = "Identity"}), .outputs = layer.outputs};
      const Value& result = graph.value(layer.outputs.front());
      identity.inputs = layer.outputs = {rewrite.add_value(result.name, result.dtype)};
      rewrite.replace({id}, {std::move(layer), std::move(identity)});
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace

void correct_biases(IntegerPlan& plan, Workspace& workspace) {
  plan.forget_bias_errors();
  const SampleIds samples = choose_abreast(plan, workspace);
  Corrector wanted(plan);
  const Engine real = workspace.build_as_shipped(plan.graph());
  workspace.observe(real, samples, "Correcting biases", wanted);

  Corrector corrector(plan);
  // An integer layer's sums cannot be observed, so its Q and DQ nodes are run as they are written.
  EngineOptions literal = real.options();
  literal.integers = false;
  const Engine rounded(with_pauses(lower(plan), corrector), literal);
  std::deque<Stepper> runs;
  for (const size_t sample : samples) {
    runs.emplace_back(rounded, workspace.pool(), corrector)
        .start(workspace.feed(plan.graph(), workspace.load(sample)));
  }
  const std::vector<Node>& nodes = rounded.graph().nodes();
  for (NodeId id = 0; id < nodes.size(); ++id) {
    if (Track* track = corrector.track(nodes[id].name)) {
      workspace.report("Correcting biases", id, nodes.size());
      for (Stepper& run : runs) {
        run.run_until(id + 1);
      }
      track->find_errors(*wanted.track(nodes[id].name));
    }
  }
  for (size_t i = 0; i < plan.weights.size(); ++i) {
    if (const NodeId id = plan.layout().layers[i].bias_node; id != kNone) {
      plan.weights[i].bias_error = corrector.track(plan.graph().node(id).name)->errors;
    }
  }
}

}  // namespace plumb
