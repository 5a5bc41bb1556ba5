#pragma once

#include <vector>

#include "diagnose/integers/sensitivity.h"
#include "quantize/plan.h"

namespace plumb {

/// The quantizers of a plan: those of its weights, then those of its tensors. Bias corrections are
/// dropped, since they are valid only with every quantizer enabled.
class PlannedQuantizers final : public Quantizers {
 public:
  explicit PlannedQuantizers(IntegerPlan plan);

  const std::vector<Quantizer>& all() const override { return quantizers_; }
  const Graph& graph() const override { return plan_.graph(); }
  Graph with_only(const Sites& active) const override;
  Graph with_edited(size_t position, const QuantizerEdit& edit) const override;
  Suspect describe(size_t position, const RangeStatistics& ranges,
                   Workspace& workspace) const override;

  const IntegerPlan& plan() const { return plan_; }
  IntegerPlan plan_with_only(const Sites& active) const;

  /// A quantizer's place among the plan's weights or tensors.
  size_t index_of(size_t position) const { return indices_[position]; }

 private:
  IntegerPlan plan_;
  std::vector<Quantizer> quantizers_;
  std::vector<size_t> indices_;
};

}  // namespace plumb
