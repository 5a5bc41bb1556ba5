#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "diagnose/check.h"
#include "diagnose/floats/arithmetic_screen.h"
#include "diagnose/floats/choose_repairs.h"
#include "diagnose/floats/overflow_margin.h"

namespace plumb {

/// A model whose nodes compute in float types. If the device's arithmetic is not given, the model
/// is measured and deployed with float32's, and repairs are searched for with half arithmetic.
class FloatUnderTest final : public EngineUnderTest {
 public:
  FloatUnderTest(const Graph& model, const PrecisionRequest& precision, Workspace& workspace,
                 const CheckOptions& options);

  /// A variant of `original`. `is_minimal` if no fewer float32 nodes would do.
  FloatUnderTest(const FloatUnderTest& original, const FloatRepair& repair, bool is_minimal);

  /// The same model on a device that is known to have that arithmetic.
  FloatUnderTest(const FloatUnderTest& original, DType arithmetic);

  Verdict measure() override;
  Verdict measure_worst_case() override;
  bool is_worst_in_half() const override { return is_worst_in_half_; }
  NumberFormat format() const override { return model_.format(); }
  void summarize(CheckResult& result) override;
  void diagnose(CheckResult& result) override;
  std::unique_ptr<RepairSearch> search_repairs(const SampleIds& samples,
                                               const RepairOptions& options) override;
  void describe_repair(CheckResult& result, const RepairOptions& options) override;
  std::shared_ptr<EngineUnderTest> with_float32(
      const std::vector<std::string>& nodes) const override;
  Graph graph() const override { return model_.lowered(wide_); }
  Graph float_graph() const override { return model_.graph(); }

  /// The model in which to search for repairs.
  const MixedModel& model() const { return in_half_ ? *in_half_ : model_; }

  bool is_for_any_arithmetic() const { return in_half_.has_value(); }

  /// Whether its ranges suggest that the arithmetic matters, once it has been measured.
  bool may_depend_on_arithmetic() const { return screen_.has_suspect(); }

  /// The ranges of its narrow tensors, once it has been measured.
  const RangeStatistics& narrow_run() const { return screen_.ranges(); }

  /// Sets the tensors to report as nearest to overflow, leaving out those whose overflow is
  /// harmless.
  void set_risks(std::vector<Headroom> risks) { risks_ = std::move(risks); }

 private:
  FloatUnderTest(MixedModel model, Workspace& workspace, const CheckOptions& options);

  Verdict measure_with_layers(const SampleIds& samples);
  std::vector<LayerRow> layer_rows(const Verdict& verdict);
  WideShare count_float32() const;
  void explain_device_faults(CheckResult& result);
  void add_float_caveats(CheckResult& result) const;

  MixedModel model_;
  std::optional<MixedModel> in_half_;  // if the device may have either arithmetic
  std::optional<Score> failure_in_half_;
  LayerSet wide_;
  bool is_repaired_ = false;
  bool is_worst_in_half_ = false;
  bool is_minimal_ = true;
  ArithmeticScreen screen_;
  std::vector<LayerRow> layers_;
  std::optional<std::vector<Headroom>> risks_;
};

}  // namespace plumb
