#include "quantize/tuning/weights_only.h"

#include <map>

#include "quantize/tuning/bit_allocation.h"
#include "quantize/weights/compensation.h"

namespace plumb {
namespace {

/// Compensation fits the samples that it has seen, which would flatter it. So from this many on,
/// one in so many is kept for choosing the widths, up to a number that is enough for that.
constexpr size_t kSamplesPerTrialSample = 8;
constexpr size_t kMostTrialSamples = 24;

SampleIds spread_over(size_t total, size_t count) {
  SampleIds ids;
  for (size_t i = 0; i < count; ++i) {
    ids.push_back(i * total / count);
  }
  return ids;
}

/// Gathers what each layer reads. Matrix products of one input share its moments.
class LayerMoments final : public TensorWatcher {
 public:
  LayerMoments(const Graph& graph, const Layout& layout, size_t sample_count, SampleIds skipped)
      : skipped_(std::move(skipped)), of_layer_(layout.layers.size()) {
    const Eigen::Index block_size = choose_block_size_for_weights_only(graph, layout);
    std::map<ValueId, InputMoments*> of_vectors;
    for (size_t i = 0; i < layout.layers.size(); ++i) {
      const WeightedLayer& layer = layout.layers[i];
      if (!InputMoments::suits(graph, layer)) {
        continue;
      }
      const ValueId input = graph.node(layer.node).inputs.front();
      InputMoments*& moments =
          graph.node(layer.node).op->is("Conv") ? of_layer_[i] : of_vectors[input];
      if (moments == nullptr) {
        const InputMoments empty(graph, layer, block_size, sample_count - skipped_.size());
        moments = &by_input_.emplace(input, empty)->second;
      }
      of_layer_[i] = moments;
    }
  }

  void watch(ValueId id, const Observed& value, size_t sample) override {
    if (std::binary_search(skipped_.begin(), skipped_.end(), sample)) {
      return;
    }
    for (auto [entry, end] = by_input_.equal_range(id); entry != end; ++entry) {
      entry->second.add(value);
    }
  }

  /// For each layer. They last as long as this.
  std::vector<LayerInputs> finish() {
    for (auto& [input, moments] : by_input_) {
      moments.finish();
    }
    std::vector<LayerInputs> inputs;
    for (const InputMoments* moments : of_layer_) {
      inputs.push_back({moments != nullptr && moments->is_usable() ? moments : nullptr});
    }
    return inputs;
  }

 private:
  SampleIds skipped_;
  std::multimap<ValueId, InputMoments> by_input_;
  std::vector<InputMoments*> of_layer_;
};

IntegerPlan compensated_plan(const Graph& graph, Layout layout, const Scheme& scheme,
                             Workspace& workspace, SampleIds skipped) {
  LayerMoments moments(graph, layout, workspace.samples().size(), std::move(skipped));
  IntegerPlan plan =
      make_integer_plan(calibrate(graph, std::move(layout), workspace, &moments), scheme);
  require_size_within_reach(plan);
  WeightCompensation().apply(plan, moments.finish(), workspace);
  return plan;
}

}  // namespace

Tuned tune_weights_only(const Graph& graph, Layout layout, const Scheme& scheme,
                        Workspace& workspace) {
  const size_t total = workspace.samples().size();
  const SampleIds unseen =
      spread_over(total, std::min(total / kSamplesPerTrialSample, kMostTrialSamples));
  IntegerPlan plan = compensated_plan(graph, std::move(layout), scheme, workspace, unseen);
  const TuningStep step =
      allocate_bits(plan, workspace, unseen.empty() ? workspace.all_samples() : unseen);
  return {.plan = plan, .steps = {step}, .untuned = plan.source};
}

}  // namespace plumb
