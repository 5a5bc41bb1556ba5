#include "diagnose/runtimes/runtime_under_test.h"

#include "diagnose/runtimes/roundings.h"
#include "diagnose/runtimes/runtime_checker.h"
#include "diagnose/runtimes/runtime_search.h"
#include "diagnose/runtimes/swapped_outputs.h"

namespace plumb {

Verdict RuntimeUnderTest::measure() {
  Workspace& workspace = setup_.in_plumb->workspace();
  RuntimeCandidate candidate(model_, setup_.session, workspace);
  Comparator& comparator = setup_.in_plumb->comparator();
  measured_ = comparator.compare(candidate, workspace.all_samples());
  run_ = {setup_.session.fallback()};
  if (measured_.failure) {
    return measured_;
  }
  if (!measured_.passes()) {
    run_.swaps =
        find_swapped_outputs(model_.graph, setup_.session, workspace, measured_.score().sample);
  }
  if (in_depth_) {
    measured_outputs_ = setup_.session.keep_outputs();
  }
  if (std::optional<Verdict> excused =
          measured_.passes() ? std::nullopt
                             : excuse_roundings(model_, setup_.session, comparator, measured_)) {
    measured_ = std::move(*excused);
    run_.has_own_roundings = true;
  }
  return measured_;
}

void RuntimeUnderTest::summarize(CheckResult& result) {
  result.runtime = summary_of(setup_.session, own_.verdict, run_.fallback);
}

void RuntimeUnderTest::diagnose_own(const Verdict& verdict) {
  // The precision's findings are reported, and come first, only if the runtime's results fail too.
  const bool come_first = !verdict.failure && !verdict.passes();
  CheckResult own = own_;
  setup_.in_plumb->diagnose_aloud(own, [&](const Finding& finding) {
    if (come_first) {
      announce()(finding);
    }
  });
  own_ = std::move(own);
  is_own_diagnosed_ = true;
}

const RuntimeDiagnosis& RuntimeUnderTest::diagnosis(const Verdict& verdict) {
  if (!is_own_diagnosed_) {
    diagnose_own(verdict);
  }
  const SampleIds samples = verdict.samples();
  if (!diagnoses_.contains(samples)) {
    diagnoses_.emplace(samples, diagnose_runtime(*this, verdict, run_, in_depth_, announce()));
  }
  return diagnoses_.at(samples);
}

void RuntimeUnderTest::diagnose(CheckResult& result) {
  CheckResult found = diagnosis(result.verdict).result;
  found.notes.insert(found.notes.end(), result.notes.begin(), result.notes.end());
  found.repair = std::move(result.repair);
  found.runtime.value().builds = setup_.session.builds();
  result = std::move(found);
}

std::unique_ptr<RepairSearch> RuntimeUnderTest::search_repairs(const SampleIds& /*samples*/,
                                                               const RepairOptions& /*options*/) {
  return search_workarounds(*this);
}

Repaired repair_precision(const RuntimeSetup& setup, const ResultListener& listener) {
  if (setup.in_plumb->format().type == DType::Float32 || !setup.session.reads_onnx()) {
    return {};
  }
  Repaired repaired = repair(setup.in_plumb, setup.repairs, listener);
  return repaired.result.repair.value().changes.empty() ? Repaired() : std::move(repaired);
}

std::shared_ptr<RuntimeUnderTest> with_precision_repaired(const RuntimeSetup& setup,
                                                          const Repaired& repaired) {
  if (!repaired.model) {
    return nullptr;
  }
  return std::make_shared<RuntimeUnderTest>(
      setup, ExportedModel{setup.export_form(repaired.model->graph())}, repaired.result);
}

}  // namespace plumb
