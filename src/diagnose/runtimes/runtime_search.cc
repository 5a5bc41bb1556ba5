#include "diagnose/runtimes/runtime_search.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "diagnose/runtimes/workarounds.h"
#include "support/error.h"
#include "support/memory.h"

namespace plumb {
namespace {

constexpr size_t kMostChanges = 12;
/// Equivalent nodes round differently, so a rewrite may cost `kMostLossDb`, or more if it stays
/// `kAmpleMarginDb` above the pass mark, as it does in float32.
constexpr double kMostLossDb = 3;
constexpr double kAmpleMarginDb = 20;

/// The steps of `changed` that stand for those in which the fault shows.
Piece steps_around(const Bisection& original, const RuntimeFault& fault, const Bisection& changed) {
  if (fault.last == kNone) {
    return changed.steps().all();
  }
  std::set<std::string> names;
  const Piece piece = fault.culprit ? fault.culprit->piece : Piece{fault.last};
  for (const NodeId id : original.steps().nodes_of(piece)) {
    const Node& node = original.graph().node(id);
    names.insert(node.sources.begin(), node.sources.end());
  }
  Piece around;
  for (const NodeId step : changed.steps().all()) {
    for (const NodeId id : changed.steps().nodes_of({step})) {
      const std::vector<std::string>& sources = changed.graph().node(id).sources;
      if (std::any_of(sources.begin(), sources.end(),
                      [&](const std::string& name) { return names.contains(name); })) {
        around.insert(step);
      }
    }
  }
  return around.empty() ? changed.steps().all() : around;
}

std::string what_went_wrong(const RuntimeFault& fault) {
  if (!fault.symptom.failure.empty()) {
    return fmt::format("The runtime {}.", fault.symptom.failure);
  }
  return fault.behaviour.empty() ? "" : fmt::format("The runtime seemed to {}.", fault.behaviour);
}

class RuntimeSearch final : public RepairSearch {
 public:
  explicit RuntimeSearch(RuntimeUnderTest& model)
      : setup_(model.setup()),
        comparator_(setup_.in_plumb->comparator()),
        mark_db_(model.own().pass_mark_db()),
        least_db_(std::clamp(model.own().verdict.score().db - kMostLossDb, mark_db_,
                             mark_db_ + kAmpleMarginDb)),
        current_(&model) {}

  std::optional<Proposal> propose(const Feedback& last) override {
    verdict_ = last.verdict;
    const RuntimeDiagnosis& diagnosis = current_->diagnosis(verdict_);
    failed_.clear();
    if (diagnosis.faults.empty() || changes_.size() == kMostChanges) {
      return std::nullopt;
    }
    for (Workaround& workaround : workarounds_for(*diagnosis.bisection, diagnosis.faults.front())) {
      if (std::optional<Proposal> proposal = try_workaround(std::move(workaround), diagnosis)) {
        return proposal;
      }
    }
    return std::nullopt;
  }

  void explain_failure(CheckResult& result) override {
    // The diagnosis of the searched samples is at hand, and another would cost builds.
    result.verdict = verdict_;
    current_->diagnose(result);
    result.verdict = current_->measured();
    result.runtime.value().failed_rewrites = failed_;
  }

 private:
  std::optional<Proposal> try_workaround(Workaround workaround, const RuntimeDiagnosis& diagnosis) {
    std::optional<Verdict> verdict =
        was_tried(workaround) ? std::nullopt : verdict_if_equivalent(workaround.graph);
    if (!verdict) {
      return std::nullopt;
    }
    const RuntimeFault& fault = diagnosis.faults.front();
    ExportedModel changed{std::move(workaround.graph)};
    if (!cures(*diagnosis.bisection, fault, changed)) {
      failed_.push_back(workaround.method);
      return std::nullopt;
    }
    changes_.push_back({workaround.method, fault.finding.cause, fault.finding.node,
                        workaround.description, workaround.nodes, what_went_wrong(fault)});
    CheckResult own = current_->own();
    own.verdict = std::move(*verdict);
    rewritten_ = std::make_shared<RuntimeUnderTest>(setup_, std::move(changed), std::move(own));
    current_ = rewritten_.get();
    return Proposal{rewritten_, changes_};
  }

  /// A workaround may cure a piece but not the whole model. This keeps it from being applied twice.
  bool was_tried(const Workaround& workaround) const {
    return std::any_of(changes_.begin(), changes_.end(), [&](const Change& change) {
      return change.description == workaround.description && change.nodes == workaround.nodes;
    });
  }

  std::optional<Verdict> verdict_if_equivalent(const Graph& graph) const {
    try {
      Verdict verdict = comparator_.compare(graph, comparator_.workspace().all_samples());
      return verdict.score().db >= least_db_ ? std::optional(std::move(verdict)) : std::nullopt;
    } catch (const Error& error) {
      if (is_over_memory(error)) {
        throw;
      }
      return std::nullopt;  // The rewrite does not fit some sample's sizes.
    }
  }

  bool cures(const Bisection& original, const RuntimeFault& fault,
             const ExportedModel& changed) const {
    const Bisection bisection(changed, setup_.session, comparator_, original.sample_id());
    const Trial trial = bisection.run(steps_around(original, fault, bisection));
    const bool is_of_file = fault.last == kNone;
    return !trial.failure && !fault.symptom.shows_in(trial) &&
           (is_of_file || bisection.score_with(trial.errors).db >=
                              std::min(mark_db_, bisection.score_with({}).db - kMostLossDb));
  }

  const RuntimeSetup& setup_;
  Comparator& comparator_;
  double mark_db_;
  double least_db_;
  RuntimeUnderTest* current_;
  std::shared_ptr<RuntimeUnderTest> rewritten_;
  Verdict verdict_;  // the current model's
  std::vector<Change> changes_;
  std::vector<std::string> failed_;
};

}  // namespace

std::unique_ptr<RepairSearch> search_workarounds(RuntimeUnderTest& model) {
  return std::make_unique<RuntimeSearch>(model);
}

}  // namespace plumb
