#include <fmt/core.h>

#include <set>

#include "diagnose/integers/integer_under_test.h"

namespace plumb {

void leave_unrounded(IntegerRepair& repair) {
  const IntegerPlan& plan = repair.plan;
  if (!repair.allows_float || !plan.scheme.allows_float || plan.scheme.quantize_all) {
    return;
  }
  std::set<size_t> inputs;
  for (size_t layer = 0; layer < plan.weights.size(); ++layer) {
    inputs.insert(plan.input_of(layer));
  }
  if (inputs.size() >= plan.tensors.size() + inputs.count(kNone)) {
    return;
  }
  const PlannedQuantizers quantizers(plan);
  const Sensitivity sensitivity(quantizers, repair.model.comparator(), repair.before);
  const double all_db = sensitivity.db_without({});
  Sites spared;
  for (const Effect& effect : sensitivity.effects()) {
    const size_t tensor = quantizers.index_of(effect.position);
    if (!effect.quantizer.is_weights && !inputs.contains(tensor) &&
        !plan.tensors[tensor].is_pinned && repair.matters(effect.score.db)) {
      spared.insert(effect.position);
    }
  }
  if (spared.empty() || all_db >= repair.before.goal_db() + kIntegerAimDb ||
      sensitivity.db_without(spared) < all_db + kWorthwhileGainDb) {
    return;
  }
  for (const Effect& effect : sensitivity.effects()) {
    if (spared.contains(effect.position)) {
      repair.plan.tensors[quantizers.index_of(effect.position)].format = DType::Float32;
      repair.changes.push_back(
          {"unrounded", repair.model.find_reason(quantizers, sensitivity, effect).cause,
           effect.quantizer.node,
           fmt::format("Left '{}' unrounded. No layer reads it, so all layers stay narrow.",
                       effect.quantizer.tensor)});
    }
  }
}

}  // namespace plumb
