#include "quantize/bias_correction.h"

#include <unordered_map>

#include "quantize/lower.h"
#include "measure/channels.h"

namespace plumb {
namespace {

/// Bounds on the number of runs: a small data set is repeated, and a large one is subsampled.
constexpr size_t kFewestSteps = 32;
constexpr size_t kMostSteps = 256;

class Corrector final : public Observer {
 public:
  explicit Corrector(const IntegerPlan& plan) : tracks_(plan.weights.size()) {
    for (size_t i = 0; i < tracks_.size(); ++i) {
      const WeightedLayer& layer = plan.layout().layers[i];
      tracks_[i].axis = layer.result_axis;
      if (layer.bias_node != kNone) {
        by_node_[plan.graph().node(layer.node).name] = i;
      }
    }
  }

  void watch_float_run() { share_ = 0; }

  /// The running mean weights step n by n + 1, which gives the newest step this share.
  void correct_integer_run(size_t step) { share_ = 2 / static_cast<double>(step + 2); }

  void after_node(const Graph& /*graph*/, const Node& node, std::span<Observed> results) override {
    const auto found = by_node_.find(node.name);
    if (found == by_node_.end() || results.front().stored.size() == 0) {
      return;
    }
    Track& track = tracks_[found->second];
    const size_t axis = stored_axis(results.front(), track.axis);
    std::vector<double> means = channel_means(results.front().stored, axis);
    if (share_ == 0) {
      track.wanted = std::move(means);
    } else if (means.size() == track.wanted.size()) {
      track.errors.resize(means.size());
      for (size_t i = 0; i < means.size(); ++i) {
        track.errors[i] +=
            static_cast<float>(share_ * (means[i] - track.wanted[i] - track.errors[i]));
      }
      subtract_from_channels(results.front().stored, axis, track.errors);
    }
  }

  const std::vector<float>& errors(size_t layer) const { return tracks_[layer].errors; }

 private:
  struct Track {
    int64_t axis = 1;
    std::vector<double> wanted;
    std::vector<float> errors;
  };

  std::vector<Track> tracks_;
  std::unordered_map<std::string, size_t> by_node_;
  double share_ = 0;
};

}  // namespace

void correct_biases(IntegerPlan& plan, Workspace& workspace) {
  plan.forget_bias_errors();
  const Engine real = workspace.build(plan.graph());
  // An integer layer's sums cannot be observed, so its Q and DQ nodes are run as they are written.
  EngineOptions literal = real.options();
  literal.integers = false;
  const Engine rounded(lower(plan), literal);
  Context real_context(real, workspace.pool());
  Context rounded_context(rounded, workspace.pool());
  Corrector corrector(plan);

  const size_t count = workspace.samples().size();
  const size_t steps = std::clamp(count, kFewestSteps, kMostSteps);
  for (size_t step = 0; step < steps; ++step) {
    workspace.report("Correcting biases", step, steps);
    const size_t sample = count > steps ? step * count / steps : step % count;
    const Tensors inputs = workspace.feed(plan.graph(), workspace.samples().load(sample));
    corrector.watch_float_run();
    real_context.run(inputs, &corrector);
    corrector.correct_integer_run(step);
    rounded_context.run(inputs, &corrector);
  }
  for (size_t i = 0; i < plan.weights.size(); ++i) {
    plan.weights[i].bias_error = corrector.errors(i);
  }
}

}  // namespace plumb
