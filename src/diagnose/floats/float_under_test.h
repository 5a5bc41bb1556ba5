#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "diagnose/check.h"
#include "diagnose/floats/choose_repairs.h"
#include "diagnose/floats/overflow_margin.h"

namespace plumb {

/// A model whose nodes compute in float types.
class FloatUnderTest final : public EngineUnderTest {
 public:
  FloatUnderTest(const Graph& model, const PrecisionRequest& precision, Workspace& workspace,
                 const CheckOptions& options);

  /// A variant of `original`. `is_minimal` if no fewer float32 nodes would do.
  FloatUnderTest(const FloatUnderTest& original, const FloatRepair& repair, bool is_minimal);

  Verdict measure() override;
  NumberFormat format() const override { return model_.format(); }
  void diagnose(CheckResult& result) override;
  std::unique_ptr<RepairSearch> search_repairs(const SampleIds& samples,
                                               const RepairOptions& options) override;
  void describe_repair(CheckResult& result, const RepairOptions& options) override;
  Graph graph() const override { return model_.lowered(wide_); }
  Graph float_graph() const override { return model_.graph(); }

  const MixedModel& model() const { return model_; }

  /// The ranges of its narrow tensors, once it has been measured.
  const RangeStatistics& narrow_run() const { return narrow_run_; }

  /// Sets the tensors to report as nearest to overflow, leaving out those whose overflow is
  /// harmless.
  void set_risks(std::vector<Headroom> risks) { risks_ = std::move(risks); }

 private:
  FloatUnderTest(MixedModel model, Workspace& workspace, const CheckOptions& options);

  Verdict measure_with_layers();
  WideShare count_float32() const;
  void add_float_caveats(CheckResult& result) const;

  MixedModel model_;
  LayerSet wide_;
  bool is_minimal_ = true;
  RangeStatistics narrow_run_{/*only_narrow=*/true};
  std::vector<LayerRow> layers_;
  std::optional<std::vector<Headroom>> risks_;
};

}  // namespace plumb
