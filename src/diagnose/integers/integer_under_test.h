#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "diagnose/check.h"
#include "diagnose/integers/planned.h"
#include "diagnose/remedies/integer_remedy.h"
#include "quantize/lower.h"

namespace plumb {

class IntegerUnderTest;

/// How the faults of a plan are found and repaired. A target may replace any part.
struct IntegerRules {
  QuantizerAdvice advice;

  /// Remedies that cost no speed, in the order tried. Widening layers comes after them.
  std::vector<IntegerRemedy> remedies = {recalibrate, split_concats, improve_ranges,
                                         leave_unrounded};

  /// Tests for a device-specific cause, before the common ones. May be null.
  std::optional<Reason> (*find_reason)(const PlannedQuantizers&, const Sensitivity&,
                                       const Effect&) = nullptr;

  /// Takes the place of `rank_quantizers`, for a device that does more than round. May be null.
  void (*diagnose)(const IntegerUnderTest&, CheckResult&) = nullptr;
};

/// A float model that plumb has quantized.
class IntegerUnderTest final : public EngineUnderTest {
 public:
  /// `calibration` holds the samples on which `plan` was calibrated. The model and both workspaces
  /// must outlive it.
  IntegerUnderTest(const Graph& model, IntegerPlan plan, IntegerRules rules, Workspace& calibration,
                   Workspace& workspace, const CheckOptions& options);

  /// A variant of `original`.
  IntegerUnderTest(const IntegerUnderTest& original, IntegerPlan plan);

  NumberFormat format() const override { return plan_.scheme.format(); }
  void diagnose(CheckResult& result) override;
  bool passes(const Verdict& verdict) override;
  std::unique_ptr<RepairSearch> search_repairs(const SampleIds& samples,
                                               const RepairOptions& options) override;
  void describe_repair(CheckResult& result, const RepairOptions& options) override;
  Graph graph() const override { return lower(plan_); }
  Graph float_graph() const override { return plan_.graph(); }
  const IntegerPlan* integer_plan() const override { return &plan_; }

  /// The model before any tuning or folding.
  const Graph& original() const { return original_; }
  const IntegerRules& rules() const { return rules_; }
  Workspace& calibration() const { return calibration_; }

  Reason find_reason(const PlannedQuantizers& quantizers, const Sensitivity& sensitivity,
                     const Effect& effect) const;

  /// The findings of its float16 and bfloat16 layers, if they fail with no quantizer on.
  const std::vector<Finding>& float_findings() const { return float_findings_; }

  /// Adds the ranking and, if `explains`, findings. `verdict` is the comparator's.
  void rank_quantizers(Comparator& comparator, const Verdict& verdict, bool explains,
                       CheckResult& result) const;

 private:
  std::vector<Finding> check_float_layers() const;

  const Graph& original_;
  IntegerPlan plan_;
  IntegerRules rules_;
  Workspace& calibration_;
  std::vector<Finding> float_findings_;
};

}  // namespace plumb
