#include "diagnose/remedies/widening.h"

#include <algorithm>
#include <numeric>

#include "quantize/lower.h"

namespace plumb {
namespace {

/// Each widening costs this share of the mean layer's MACs on top of its own, so that nearly free
/// widenings are ranked by the error that they remove.
constexpr double kFixedCostShare = 0.1;

/// Chooses quantizers to widen. A site is an index into `Sensitivity::effects`, most harmful first.
class Widener {
 public:
  Widener(const PlannedQuantizers& quantizers, const Sensitivity& sensitivity,
          std::span<const double> macs)
      : quantizers_(quantizers), sensitivity_(sensitivity), macs_(macs) {}

  std::optional<Widening> widen(const NumberFormat& format, double goal_db) const {
    const auto oracle = [&](const Sites& sites, double /*needed_db*/) {
      return db_of(widenings(sites, format, sites.size()));
    };
    const std::optional<Sites> sites = minimize_ranked(by_worth(format), oracle, goal_db);
    if (!sites) {
      return std::nullopt;
    }
    // Bisect for how many of the worst sites need float. The rest get 16 bits.
    size_t count = sites->size();
    if (format.is_float() && quantizers_.plan().scheme.allows_16_bits) {
      count = bisect(0, count,
                     [&](size_t n) { return db_of(widenings(*sites, format, n)) >= goal_db; });
    }
    std::vector<WidenedQuantizer> chosen = widenings(*sites, format, count);
    return Widening{plan_with(chosen), chosen, db_of(chosen)};
  }

 private:
  /// The first `count` of the sites get `format`, and the others 16 bits.
  std::vector<WidenedQuantizer> widenings(const Sites& sites, const NumberFormat& format,
                                          size_t count) const {
    std::vector<WidenedQuantizer> chosen;
    for (const size_t site : sites) {
      chosen.push_back(
          {&sensitivity_.effects()[site], chosen.size() < count ? format : DType::Int16});
    }
    std::erase_if(chosen, [](const WidenedQuantizer& each) {
      return each.effect->quantizer.bits >= each.format.bits;
    });
    return chosen;
  }

  IntegerPlan plan_with(const std::vector<WidenedQuantizer>& chosen) const {
    IntegerPlan plan = quantizers_.plan();
    for (const auto& [effect, format] : chosen) {
      const size_t index = quantizers_.index_of(effect->position);
      if (effect->quantizer.is_weights) {
        plan.set_weights(index, format);
      } else {
        plan.widen(index, format);
      }
    }
    return plan;
  }

  double db_of(const std::vector<WidenedQuantizer>& chosen) const {
    return sensitivity_.score(lower(plan_with(chosen))).db;
  }

  double cost_of(const IntegerPlan& plan) const {
    double cost = 0;
    for (size_t layer = 0; layer < macs_.size(); ++layer) {
      cost += is_wide(plan, layer) ? macs_[layer] : 0;
    }
    return cost;
  }

  std::vector<size_t> by_worth(const NumberFormat& format) const {
    const IntegerPlan& plan = quantizers_.plan();
    const double fixed_cost = 1 + kFixedCostShare *
                                      std::accumulate(macs_.begin(), macs_.end(), 0.0) /
                                      static_cast<double>(std::max<size_t>(macs_.size(), 1));
    const std::vector<Effect>& effects = sensitivity_.effects();
    std::vector<double> worths(effects.size());
    std::vector<size_t> sites;
    for (size_t site = 0; site < effects.size(); ++site) {
      const Effect& effect = effects[site];
      const size_t index = quantizers_.index_of(effect.position);
      const bool is_pinned = effect.quantizer.is_weights ? plan.weights[index].is_pinned
                                                         : plan.tensors[index].is_pinned;
      if (!is_pinned && effect.quantizer.bits < format.bits) {
        const double cost = cost_of(plan_with({{&effect, format}})) - cost_of(plan);
        worths[site] = noise_of(effect.score.db) / (cost + fixed_cost);
        sites.push_back(site);
      }
    }
    std::stable_sort(sites.begin(), sites.end(),
                     [&](size_t a, size_t b) { return worths[a] > worths[b]; });
    return sites;
  }

  const PlannedQuantizers& quantizers_;
  const Sensitivity& sensitivity_;
  std::span<const double> macs_;
};

}  // namespace

std::vector<double> layer_macs(const IntegerPlan& plan, Workspace& workspace) {
  RangeStatistics shapes;
  shapes.run(workspace, plan.graph(), {0});
  std::vector<double> macs;
  for (const WeightedLayer& layer : plan.layout().layers) {
    const Node& node = plan.graph().node(layer.node);
    const Tensor& weights = weights_of(plan.graph(), layer);
    // A transposed convolution spreads each input, where the others gather each result.
    const bool spreads = node.op->is("ConvTranspose");
    const Shape& counted =
        shapes[plan.graph().value(spreads ? node.inputs[0] : node.outputs[0])].shape;
    const int64_t per_element =
        layer.is_table ? 0 : weights.size() / weights.shape()[spreads ? 0 : layer.weight_axis];
    macs.push_back(static_cast<double>(element_count(counted)) * static_cast<double>(per_element));
  }
  return macs;
}

bool is_wide(const IntegerPlan& plan, size_t layer) {
  const size_t input = plan.input_of(layer);
  return plan.weights[layer].format.bits > plan.scheme.weight_bits ||
         (input != kNone && plan.tensors[input].format.bits > plan.scheme.activation_bits);
}

std::optional<Widening> widen_quantizers(const PlannedQuantizers& quantizers,
                                         const Sensitivity& sensitivity,
                                         std::span<const double> macs, bool allows_float,
                                         double goal_db) {
  const Widener widener(quantizers, sensitivity, macs);
  const Scheme& scheme = quantizers.plan().scheme;
  std::optional<Widening> widening =
      scheme.format().bits < 8 ? widener.widen(DType::Int8, goal_db) : std::nullopt;
  if (!widening && scheme.allows_16_bits) {
    widening = widener.widen(DType::Int16, goal_db);
  }
  return widening || !allows_float || !scheme.allows_float ? widening
                                                           : widener.widen(DType::Float32, goal_db);
}

}  // namespace plumb
