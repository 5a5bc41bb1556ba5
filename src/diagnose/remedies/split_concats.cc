#include "diagnose/integers/integer_under_test.h"
#include "quantize/quantizer.h"
#include "quantize/split_concat.h"

namespace plumb {

void split_concats(IntegerRepair& repair) {
  const Scheme scheme = repair.plan.scheme;
  if (scheme.keeps_tensors) {
    return;
  }
  const PlannedQuantizers quantizers(repair.plan);
  const Sensitivity sensitivity(quantizers, repair.model.comparator(), repair.before);
  // Splits are compared on plans without compensated weights, which take long to make.
  IntegerPlan plain = make_integer_plan(repair.plan.source, scheme);
  double db = sensitivity.score(lower(plain)).db;
  std::vector<Change> changes;
  for (const Effect& effect : sensitivity.effects()) {
    if (effect.quantizer.op != "Concat" || !repair.matters(effect.score.db)) {
      continue;
    }
    const Graph& graph = plain.graph();
    RangeStatistics shapes;
    shapes.run(repair.model.workspace(), graph, {effect.score.sample});
    std::optional<Graph> split =
        split_concat(graph, graph.find_value(effect.quantizer.tensor), shapes);
    if (!split) {
      continue;
    }
    IntegerPlan plan =
        make_integer_plan(calibrate(std::move(*split), scheme, repair.calibration()), scheme);
    if (const double split_db = sensitivity.score(lower(plan)).db;
        split_db >= db + kWorthwhileGainDb) {
      db = split_db;
      plain = std::move(plan);
      changes.push_back(
          {"split", Cause::RangeMismatch, effect.quantizer.node,
           "Split the convolutions that read it, so that each part keeps its own scale."});
    }
  }
  if (changes.empty()) {
    return;
  }
  IntegerPlan tuned = quantize_prepared(plain.graph(), scheme, repair.calibration()).plan;
  if (sensitivity.score(lower(tuned)).db > sensitivity.db_without({})) {
    repair.plan = std::move(tuned);
    repair.changes.insert(repair.changes.end(), changes.begin(), changes.end());
  }
}

}  // namespace plumb
