#include "diagnose/integers/widening.h"

#include <numeric>

#include "quantize/lower.h"

namespace plumb {
namespace {

/// Each widening is charged this share of the mean layer's MACs besides its own, so that of two
/// that cost next to nothing, the one that does more comes first.
constexpr double kFixedCostShare = 0.1;

}  // namespace

std::vector<double> layer_macs(const IntegerPlan& plan, Workspace& workspace) {
  RangeStatistics shapes;
  shapes.run(workspace, plan.graph(), {0});
  std::vector<double> macs;
  for (const WeightedLayer& layer : plan.layout().layers) {
    const Node& node = plan.graph().node(layer.node);
    const Tensor& weights = plan.graph().constant(node.inputs[1]);
    // A transposed convolution spreads each input, where the others gather each result.
    const bool spreads = node.op->is("ConvTranspose");
    const Shape& counted =
        shapes[plan.graph().value(spreads ? node.inputs[0] : node.outputs[0])].shape;
    const int64_t per_element = weights.size() / weights.shape()[spreads ? 0 : layer.weight_axis];
    macs.push_back(static_cast<double>(element_count(counted)) * static_cast<double>(per_element));
  }
  return macs;
}

bool is_wide(const IntegerPlan& plan, size_t layer) {
  return plan.weights[layer].bits > plan.scheme.weight_bits ||
         plan.tensors[plan.input_of(layer)].bits > plan.scheme.activation_bits;
}

Widener::Widener(const PlannedQuantizers& quantizers, const Sensitivity& sensitivity,
                 std::vector<double> macs, bool allows_float)
    : quantizers_(quantizers),
      sensitivity_(sensitivity),
      macs_(std::move(macs)),
      allows_float_(allows_float) {}

std::optional<Widening> Widener::widen(double goal_db) const {
  std::optional<Widening> widening;
  if (quantizers_.plan().scheme.allows_16_bits) {
    widening = widen_to(kMostBits, goal_db);
  }
  return widening || !allows_float_ ? widening : widen_to(kFloatBits, goal_db);
}

IntegerPlan Widener::widened(IntegerPlan plan, std::span<const Effect* const> chosen,
                             int bits) const {
  for (const Effect* effect : chosen) {
    const size_t index = quantizers_.index_of(effect->position);
    if (effect->quantizer.is_weights) {
      plan.weights[index].bits = bits;
    } else {
      plan.widen(index, bits);
    }
  }
  return plan;
}

double Widener::cost_of(const IntegerPlan& plan) const {
  double cost = 0;
  for (size_t layer = 0; layer < macs_.size(); ++layer) {
    cost += is_wide(plan, layer) ? macs_[layer] : 0;
  }
  return cost;
}

Widener::Chosen Widener::by_worth(int bits) const {
  const IntegerPlan& plan = quantizers_.plan();
  const double fixed_cost = 1 + kFixedCostShare * std::accumulate(macs_.begin(), macs_.end(), 0.0) /
                                    static_cast<double>(std::max<size_t>(macs_.size(), 1));
  std::vector<std::pair<double, const Effect*>> worths;
  for (const Effect& effect : sensitivity_.effects()) {
    const size_t index = quantizers_.index_of(effect.position);
    const bool is_pinned =
        effect.quantizer.is_weights ? plan.weights[index].is_pinned : plan.tensors[index].is_pinned;
    if (!is_pinned && effect.quantizer.bits < bits) {
      const double cost = cost_of(widened(plan, Chosen{&effect}, bits)) - cost_of(plan);
      worths.emplace_back(noise_of(effect.score.db) / (cost + fixed_cost), &effect);
    }
  }
  std::stable_sort(worths.begin(), worths.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  Chosen order;
  for (const auto& entry : worths) {
    order.push_back(entry.second);
  }
  return order;
}

std::optional<Widening> Widener::widen_to(int bits, double goal_db) const {
  const auto db_of = [&](std::span<const Effect* const> chosen) {
    return sensitivity_.score(lower(widened(quantizers_.plan(), chosen, bits))).db;
  };
  Chosen chosen = by_worth(bits);
  if (chosen.empty() || db_of(chosen) < goal_db) {
    return std::nullopt;
  }
  for (size_t too_few = 0; chosen.size() - too_few > 1;) {
    const size_t middle = (too_few + chosen.size()) / 2;
    if (db_of(std::span(chosen).first(middle)) >= goal_db) {
      chosen.resize(middle);
    } else {
      too_few = middle;
    }
  }
  for (size_t i = chosen.size(); i > 0 && chosen.size() > 1; --i) {
    Chosen fewer = chosen;
    fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(i - 1));
    if (db_of(fewer) >= goal_db) {
      chosen = std::move(fewer);
    }
  }
  const size_t floats = bits == kFloatBits ? count_floats(chosen, goal_db) : 0;
  return measured(chosen, floats);
}

/// The first `floats` of the chosen stay float, and the others get 16 bits.
IntegerPlan Widener::mixed(std::span<const Effect* const> chosen, size_t floats) const {
  return widened(widened(quantizers_.plan(), chosen.subspan(floats), kMostBits),
                 chosen.first(floats), kFloatBits);
}

/// That some need float does not mean that all do. Puts the most harmful first.
size_t Widener::count_floats(Chosen& chosen, double goal_db) const {
  std::stable_sort(chosen.begin(), chosen.end(),
                   [](const Effect* a, const Effect* b) { return a->score.db < b->score.db; });
  size_t enough = chosen.size();
  for (size_t too_few = 0; enough - too_few > 1 && quantizers_.plan().scheme.allows_16_bits;) {
    const size_t middle = (too_few + enough) / 2;
    (sensitivity_.score(lower(mixed(chosen, middle))).db >= goal_db ? enough : too_few) = middle;
  }
  return enough;
}

Widening Widener::measured(const Chosen& chosen, size_t floats) const {
  Widening widening{.plan = mixed(chosen, floats)};
  widening.db = sensitivity_.score(lower(widening.plan)).db;
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (i < floats || chosen[i]->quantizer.bits < kMostBits) {
      widening.quantizers.push_back({*chosen[i], i < floats ? kFloatBits : kMostBits});
    }
  }
  return widening;
}

}  // namespace plumb
