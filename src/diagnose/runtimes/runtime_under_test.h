#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "diagnose/repair.h"
#include "diagnose/runtimes/locate.h"

namespace plumb {

/// What every variant of a model on one runtime shares. It must outlive them.
struct RuntimeSetup {
  RuntimeSession& session;
  std::shared_ptr<EngineUnderTest> in_plumb;  ///< The same model at the same precision.
  std::function<Graph(Graph)> export_form;
  RepairOptions repairs;  ///< The repairs allowed for faults of the precision itself.
  bool layers = false;    ///< A row for each step, on one sample.
};

/// What a run of all the samples showed, besides its verdict.
struct MeasuredRun {
  std::string fallback;            ///< As `RuntimeSession::fallback`.
  std::vector<Finding> swaps;      ///< Outputs that came back in each other's places.
  bool has_own_roundings = false;  ///< The verdict is that of `excuse_roundings`.
};

struct RuntimeDiagnosis {
  CheckResult result;
  /// The runtime's own faults, and the bisection whose steps they refer to.
  std::vector<RuntimeFault> faults;
  std::shared_ptr<const Bisection> bisection;
};

/// A model on another runtime. Three results are compared: the reference's, plumb's at the same
/// precision, and the runtime's. That tells the precision's faults from the runtime's.
class RuntimeUnderTest final : public ModelUnderTest {
 public:
  /// `own` is plumb's check of `model`. With `in_depth`, layers are measured too and, if `own`
  /// fails, the runtime is also tried on a repaired model, since precision faults can mask its own.
  RuntimeUnderTest(const RuntimeSetup& setup, ExportedModel model, CheckResult own,
                   bool in_depth = false)
      : setup_(setup), model_(std::move(model)), own_(std::move(own)), in_depth_(in_depth) {}

  /// The same for the model of `setup.in_plumb`, of which only the verdict is known. Its causes are
  /// searched for when the runtime's are, so that the runtime's verdict need not wait for them.
  RuntimeUnderTest(const RuntimeSetup& setup, ExportedModel model, Verdict own, bool in_depth)
      : RuntimeUnderTest(setup, std::move(model),
                         CheckResult{.format = setup.in_plumb->format(), .verdict = std::move(own)},
                         in_depth) {
    is_own_diagnosed_ = false;
  }

  Verdict measure() override;
  void summarize(CheckResult& result) override;
  NumberFormat format() const override { return own_.format; }
  void diagnose(CheckResult& result) override;
  bool passes(const Verdict& verdict) override {
    return verdict.passes() && !diagnosis(verdict).result.fails();
  }
  std::unique_ptr<RepairSearch> search_repairs(const SampleIds& samples,
                                               const RepairOptions& options) override;
  Graph graph() const override { return model_.graph; }

  /// Diagnoses the verdict, which may cover only some samples. Cached, since it costs builds.
  const RuntimeDiagnosis& diagnosis(const Verdict& verdict);

  const RuntimeSetup& setup() const { return setup_; }
  const ExportedModel& exported() const { return model_; }
  const CheckResult& own() const { return own_; }

  /// What `measure` last gave.
  const Verdict& measured() const { return measured_; }

  /// The outputs that it measured, if that was in depth and the runtime gave any.
  const RecordedCandidate::Recorder& measured_outputs() const { return measured_outputs_; }

 private:
  void diagnose_own(const Verdict& verdict);

  const RuntimeSetup& setup_;
  ExportedModel model_;
  CheckResult own_;
  bool is_own_diagnosed_ = true;
  bool in_depth_;
  Verdict measured_;
  RecordedCandidate::Recorder measured_outputs_;
  MeasuredRun run_;
  std::map<SampleIds, RuntimeDiagnosis> diagnoses_;
};

/// Repairs the faults of the precision itself, in plumb. It has no model if there are none, or they
/// have no repair.
Repaired repair_precision(const RuntimeSetup& setup, const ResultListener& listener = {});

/// That repair on the runtime. Null if it has no model.
std::shared_ptr<RuntimeUnderTest> with_precision_repaired(const RuntimeSetup& setup,
                                                          const Repaired& repaired);

}  // namespace plumb
