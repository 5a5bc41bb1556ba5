#include <fmt/core.h>

#include <utility>

#include "diagnose/integers/integer_under_test.h"
#include "support/text.h"

namespace plumb {
namespace {

/// The tensor's best range among the calibration methods. Nothing, unless it clearly beats the
/// current.
std::optional<TensorChoice> best_range(const PlannedQuantizers& quantizers,
                                       const Sensitivity& sensitivity, const Effect& effect) {
  const size_t tensor = quantizers.index_of(effect.position);
  double best_db = effect.score.db + kWorthwhileGainDb;
  std::optional<TensorChoice> best;
  for (const Calibration method :
       {Calibration::MinMax, Calibration::Mse, Calibration::Percentile, Calibration::Entropy}) {
    IntegerPlan alone = quantizers.plan_with_only({effect.position});
    alone.choose(tensor, alone.tensors[tensor].format, method);
    if (const double db = sensitivity.score(lower(alone)).db; db > best_db) {
      best_db = db;
      best = alone.tensors[tensor];
    }
  }
  return best;
}

}  // namespace

void improve_ranges(IntegerRepair& repair) {
  const PlannedQuantizers quantizers(repair.plan);
  const Sensitivity sensitivity(quantizers, repair.model.comparator(), repair.before);
  for (const Effect& effect : sensitivity.effects()) {
    const bool is_tried = !effect.quantizer.is_weights && repair.matters(effect.score.db);
    if (const std::optional<TensorChoice> better =
            is_tried ? best_range(quantizers, sensitivity, effect) : std::nullopt) {
      const Interval old =
          std::exchange(repair.plan.tensors[quantizers.index_of(effect.position)], *better).extent;
      repair.changes.push_back(
          {"range", repair.model.find_reason(quantizers, sensitivity, effect).cause,
           effect.quantizer.node,
           fmt::format("'{}' now spans {} to {}, and not {} to {}.", effect.quantizer.tensor,
                       readable(better->extent.low), readable(better->extent.high),
                       readable(old.low), readable(old.high))});
    }
  }
}

}  // namespace plumb
