#include "diagnose/runtimes/fix_on.h"

#include <algorithm>
#include <set>

#include "diagnose/runtimes/workarounds.h"
#include "support/error.h"
#include "support/memory.h"

namespace plumb {
namespace {

constexpr size_t kMostChanges = 12;
/// Equivalent nodes round differently. In float32 that leaves far more than the margin.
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

class RuntimeFixer {
 public:
  RuntimeFixer(const ExportedModel& model, CheckResult own, RuntimeSession& session,
               Comparator& comparator)
      : own_(std::move(own)), session_(session), comparator_(comparator) {
    least_db_ = std::clamp(own_.verdict.score().db - kMostLossDb, own_.pass_mark_db,
                           own_.pass_mark_db + kAmpleMarginDb);
    fix_.model = model;
  }

  RuntimeFix run() && {
    const size_t earlier_builds = session_.builds();
    fix_.before = check_on({fix_.model, own_}, session_, comparator_);
    fix_.after = fix_.before;
    while (!fix_.after.faults.empty() && fix_.changes.size() < kMostChanges && work_around()) {
      fix_.after = check_on({fix_.model, own_}, session_, comparator_);
    }
    fix_.builds = session_.builds() - earlier_builds;
    return std::move(fix_);
  }

 private:
  /// Changes the model for its first fault.
  bool work_around() {
    const Bisection& bisection = *fix_.after.bisection;
    const RuntimeFault& fault = fix_.after.faults.front();
    fix_.refused.clear();
    for (Workaround& workaround : workarounds_for(bisection, fault)) {
      const std::optional<Verdict> verdict =
          was_tried(workaround) ? std::nullopt : verdict_if_equivalent(workaround.graph);
      if (!verdict) {
        continue;
      }
      ExportedModel changed{std::move(workaround.graph)};
      if (!cures(bisection, fault, changed)) {
        fix_.refused.push_back(workaround.method);
        continue;
      }
      own_.verdict = *verdict;
      fix_.model = std::move(changed);
      fix_.changes.push_back({std::string(name_of(fault.finding.cause)), fault.finding.node,
                              workaround.method, workaround.description, workaround.nodes,
                              what_went_wrong(fault)});
      return true;
    }
    return false;
  }

  /// One that cured a piece may not cure the whole, and must not be piled on itself.
  bool was_tried(const Workaround& workaround) const {
    return std::any_of(fix_.changes.begin(), fix_.changes.end(), [&](const RuntimeChange& change) {
      return change.description == workaround.description && change.nodes == workaround.nodes;
    });
  }

  std::optional<Verdict> verdict_if_equivalent(const Graph& graph) const {
    try {
      Verdict verdict = comparator_.examine(graph, comparator_.workspace().all_samples());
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
    const Bisection bisection(changed, session_, comparator_, original.sample_id());
    const Trial trial = bisection.run(steps_around(original, fault, bisection));
    const bool is_of_file = fault.last == kNone;
    return !trial.failure && !fault.symptom.shows_in(trial) &&
           (is_of_file ||
            bisection.score_with(trial.errors).db >=
                std::min(own_.pass_mark_db, bisection.score_with({}).db - kMostLossDb));
  }

  CheckResult own_;
  RuntimeSession& session_;
  Comparator& comparator_;
  double least_db_ = 0;
  RuntimeFix fix_;
};

}  // namespace

RuntimeFix fix_on(const Rehearsed& subject, RuntimeSession& session, Comparator& comparator) {
  return RuntimeFixer(subject.model, subject.own, session, comparator).run();
}

}  // namespace plumb
