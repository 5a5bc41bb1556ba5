#pragma once

#include "compare/range_statistics.h"
#include "diagnose/integers/findings.h"
#include "quantize/plan.h"

namespace plumb {

/// The roundings of a plan: those of its weights, and then of its tensors. Its bias corrections are
/// left out, since they fit only the whole.
class PlannedQuantizers final : public Quantizers {
 public:
  explicit PlannedQuantizers(IntegerPlan plan);

  const std::vector<Quantizer>& all() const override { return quantizers_; }
  Graph with_only(const QuantizerSet& active) const override;

  const IntegerPlan& plan() const { return plan_; }
  IntegerPlan plan_with_only(const QuantizerSet& active) const;

  /// A rounding's place among the plan's weights or tensors.
  size_t index_of(size_t position) const { return indices_[position]; }

 private:
  IntegerPlan plan_;
  std::vector<Quantizer> quantizers_;
  std::vector<size_t> indices_;
};

/// Tests the usual suspects one by one, each by the change that would cure it alone. `ranges` are
/// those of the plan's graph, in float32, on samples that are being checked.
Reason find_reason(const PlannedQuantizers& quantizers, const Sensitivity& sensitivity,
                   const Effect& effect, const RangeStatistics& ranges);

}  // namespace plumb
