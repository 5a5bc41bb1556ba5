#include <fmt/core.h>

#include <algorithm>

#include "data/sample_subset.h"
#include "diagnose/integers/integer_under_test.h"
#include "quantize/quantizer.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Calibration data is unlike the judged samples if some tensor's peak differs by this factor.
constexpr double kUnlikeFactor = 1.5;

/// The tensor whose peak differs the most between two calibrations of one graph, if by that much.
std::optional<size_t> most_unlike_tensor(const CalibratedGraph& a, const CalibratedGraph& b) {
  std::optional<size_t> found;
  double largest = kUnlikeFactor;
  for (size_t i = 0; i < a.statistics.size(); ++i) {
    const double first = a.statistics[i].range.peak();
    const double second = b.statistics[i].range.peak();
    if (std::max(first, second) > largest * std::min(first, second)) {
      largest = std::max(first / second, second / first);
      found = i;
    }
  }
  return found;
}

}  // namespace

Workspace& IntegerRepair::calibration() const {
  return new_calibration ? *new_calibration : model.calibration();
}

void recalibrate(IntegerRepair& repair) {
  const IntegerPlan& old = repair.plan;
  if (old.scheme.holds_out) {
    return;  // One data set calibrates and judges it already.
  }
  Workspace& judged = repair.model.workspace();
  const SampleIds ids = repair.before.samples();
  auto samples = std::make_unique<SampleSubset>(judged.samples(), ids);
  auto workspace = std::make_unique<Workspace>(repair.model.original(), *samples, judged.pool());
  workspace->share_caches_of(judged);
  const std::shared_ptr<CalibratedGraph> here =
      calibrate(old.graph(), old.layout(), *workspace, nullptr);
  const std::optional<size_t> tensor = most_unlike_tensor(*old.source, *here);
  if (!tensor) {
    return;
  }
  IntegerPlan plan = quantize(repair.model.original(), old.scheme, *workspace).plan;
  Verdict verdict = repair.model.comparator().compare(lower(plan), ids);
  if (verdict.score().db < repair.before.score().db + kWorthwhileGainDb) {
    return;
  }
  const Quantizer named = quantizer_of(old.graph(), old.layout().tensors[*tensor].original(),
                                       old.scheme.activation_bits);
  repair.changes.push_back(
      {"recalibrate", Cause::Calibration, named.node,
       fmt::format("Took every range from {} of the samples that judge the model, since the "
                   "calibration data is unlike them: '{}' reaches {} there, and {} here. See that "
                   "both are prepared as the real data will be.",
                   ids.size(), named.tensor, readable(old.source->statistics[*tensor].range.peak()),
                   readable(here->statistics[*tensor].range.peak()))});
  repair.plan = std::move(plan);
  repair.before = std::move(verdict);
  repair.new_samples = std::move(samples);
  repair.new_calibration = std::move(workspace);
}

}  // namespace plumb
