#include "diagnose/runtimes/locate.h"

#include <algorithm>
#include <cmath>

#include "diagnose/runtimes/failure.h"
#include "diagnose/runtimes/miscompute.h"
#include "diagnose/runtimes/twins.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Each round sets one fault aside, and runs the rest of the model again.
constexpr size_t kMostRounds = 4;

/// Running a node alone costs a build, and finding what else its fault needs costs several.
constexpr size_t kMostFusionSearches = 3;
/// An unexplained error that is this much smaller than the worst of its group is taken for
/// rounding.
constexpr double kBystanderGapDb = 25;

/// One of several errors is reported if it alone brings the outputs within `kContributionDb` of the
/// threshold, and costs at least `kLeastLossDb` against plumb's own score.
constexpr double kContributionDb = 6;
constexpr double kLeastLossDb = 1.5;

/// The SQNR below which a node is suspect: a little under what rounding its result, and summing in
/// another order, can explain.
double suspect_limit_db(DType format) {
  if (format == DType::Float16) {
    return 60;
  }
  return format == DType::BFloat16 ? 42 : 90;
}

std::string describe_score(const SampleScore& score, const SampleScore& standard) {
  if (score.db >= standard.db && score.agreement < standard.agreement) {
    return fmt::format("leaves only {:.0f}% of the selected outputs right", 100 * score.agreement);
  }
  return std::isfinite(score.db) ? "takes the outputs to " + describe_db(score.db)
                                 : "breaks the outputs";
}

/// Errors that nothing explains are grouped by operator alone, which can put a healthy node's
/// rounding beside a fault.
void drop_bystanders(Miscompute& group, DType format) {
  const double limit_db =
      std::max(default_pass_mark(format), group.errors.front().db + kBystanderGapDb);
  while (group.behaviour.empty() && group.errors.back().db > limit_db) {
    group.errors.pop_back();
    group.nodes.pop_back();
  }
}

class Locator {
 public:
  Locator(const Bisection& bisection, const FaultThreshold& threshold, Piece within,
          const FindingListener& announce)
      : bisection_(bisection),
        threshold_(threshold),
        announce_(announce),
        left_(std::move(within)) {}

  Located run() && {
    try {
      search_in_rounds();
    } catch (const Stopped&) {
      if (located_.faults.empty()) {
        throw;
      }
    }
    merge_like_refusals(located_.faults);
    announce_before(located_.faults.size());
    return std::move(located_);
  }

 private:
  void search_in_rounds() {
    std::optional<RuntimeFailure> failure = threshold_.failure;
    for (size_t round = 1; failure ? find_failure(*failure) : find_errors(); ++round) {
      set_aside(located_.faults.back());
      // A refusal may yet be merged with a later one, and so holds back those after it.
      if (!failure && announced_ + 1 == located_.faults.size()) {
        announce_before(located_.faults.size());
      }
      if (left_.empty()) {
        break;
      }
      const Trial rest = bisection_.run(left_);
      if (!rest.failure && !is_spoiled(rest)) {
        break;
      }
      if (round == kMostRounds) {
        located_.notes.emplace_back("the rest of the model has more faults; mend these first");
        break;
      }
      failure = rest.failure;
    }
  }

  void announce_before(size_t end) {
    for (; announced_ < end; ++announced_) {
      announce_(located_.faults[announced_].finding);
    }
  }

  bool is_spoiled(const Trial& trial) const {
    return !trial.failure && bisection_.score_with(trial.errors).is_below(threshold_.standard);
  }

  /// This and `find_errors` return whether they isolated a fault that may be hiding others.
  bool find_failure(const RuntimeFailure& failure) {
    const bool is_first = located_.faults.empty() && left_ == bisection_.steps().all();
    located_.faults.push_back(locate_failure(bisection_, left_, failure, is_first));
    return located_.faults.back().culprit.has_value();
  }

  bool find_errors() {
    if (left_.empty()) {
      return false;
    }
    const Trial probed = bisection_.probe(left_);
    if (is_spoiled(probed)) {
      add_visible(probed);
      return false;
    }
    return threshold_.is_clear && add_hidden();
  }

  void add_visible(const Trial& probed) {
    SampleScore counts = threshold_.standard;
    counts.db = std::max(counts.db,
                         std::min(counts.db + kContributionDb, threshold_.own.db - kLeastLossDb));
    std::vector<std::pair<SampleScore, Miscompute>> confirmed;
    for (Miscompute& group : miscomputes_in(probed, suspect_limit_db(threshold_.format))) {
      drop_bystanders(group, threshold_.format);
      const SampleScore alone = bisection_.score_with(group.errors);
      if (alone.is_below(counts)) {
        confirmed.emplace_back(alone, std::move(group));
      } else if (group.errors.front().db < kGrossDb && !group.is_score_noise) {
        located_.notes.push_back(
            fmt::format("{} also differs at {}, which does not harm the outputs on {}",
                        bisection_.session().name(),
                        listed(miscompute_fault(bisection_, probed, group).finding.nodes, 3),
                        bisection_.sample().origin));
      }
    }
    std::stable_sort(confirmed.begin(), confirmed.end(),
                     [](const auto& a, const auto& b) { return a.first.db < b.first.db; });
    const auto confirm = [&](RuntimeFault fault, const SampleScore& alone) {
      fault.finding.message +=
          fmt::format("\nConfirmed: making only that error in plumb {} on {}.",
                      describe_score(alone, counts), bisection_.sample().origin);
      return fault;
    };
    const size_t first = located_.faults.size();
    for (const auto& [alone, group] : confirmed) {
      located_.faults.push_back(confirm(miscompute_fault(bisection_, probed, group), alone));
      soften_if_rounding(group, located_.faults.back().finding);
    }
    // This costs builds, and comes last so that a search that is stopped keeps the faults.
    for (size_t i = 0; i < std::min(confirmed.size(), kMostFusionSearches); ++i) {
      RuntimeFault& fault = located_.faults[first + i];
      if (std::optional<RuntimeFault> fusion = find_fusion(confirmed[i].second, fault)) {
        fault = confirm(std::move(*fusion), confirmed[i].first);
      }
    }
  }

  bool may_be_rounding(const Miscompute& group) const {
    return is_narrow_float(threshold_.format) &&
           group.errors.front().db > default_pass_mark(threshold_.format) &&
           (group.behaviour.empty() || group.is_rounding);
  }

  /// A fusion can survive the probe, since a runtime may compute the tensors inside it a second
  /// time. Its error then shows at its last node, which is right when it runs alone.
  std::optional<RuntimeFault> find_fusion(const Miscompute& group,
                                          const RuntimeFault& fault) const {
    if (!group.behaviour.empty() || group.is_score_noise || may_be_rounding(group)) {
      return std::nullopt;
    }
    std::optional<FailingCut> culprit =
        isolate(bisection_, fault.last, left_, fault.symptom, kMostPrunedSteps);
    return culprit && culprit->piece.size() > 1
               ? isolated_fault(bisection_, std::move(*culprit), fault.symptom, group.nodes)
               : std::nullopt;
  }

  /// Reports the error as precision loss, not a bug, if rounding can explain it.
  void soften_if_rounding(const Miscompute& group, Finding& finding) const {
    if (group.is_score_noise) {
      finding.cause = Cause::PrecisionLoss;
      finding.message +=
          "\nNo score is off by more than the last bits of 1, which is usual for a fast kernel, "
          "but "
          "the outputs depend on the digits of very small scores.";
      finding.remedy = "Compute what follows from the logits, as LogSoftmax and Softplus do.";
    } else if (may_be_rounding(group)) {
      finding.cause = Cause::PrecisionLoss;
      finding.message +=
          "\nAn error of this size comes from rounding inside the node, as when "
          "sums are kept in the narrow format.";
      finding.remedy =
          "Keep these nodes in float32 with <<layer-precision>>, or rehearse such sums with "
          "<<plumb fix>> with <<accumulate fp16>>.";
    }
  }

  bool add_hidden() {
    double seen_db = kExactDb;
    const auto is_bad = [&](const Piece& prefix) {
      const Trial trial = bisection_.run(prefix);
      const bool is_wrong = is_spoiled(trial);
      seen_db = is_wrong ? trial.worst_db() : seen_db;
      return is_wrong;
    };
    const NodeId last = first_bad_step(left_, is_bad);
    if (seen_db == kExactDb && !is_bad(left_)) {
      return false;
    }
    const Symptom symptom = symptom_of(seen_db);
    std::optional<FailingCut> culprit = isolate(bisection_, last, left_, symptom, kMostPrunedSteps);
    std::optional<RuntimeFault> fault =
        culprit ? isolated_fault(bisection_, std::move(*culprit), symptom) : std::nullopt;
    if (fault) {
      const std::vector<NodeId> nodes = bisection_.steps().nodes_of(fault->culprit.value().piece);
      fault->finding.message += fmt::format("\nConfirmed: a model of only {} shows it.",
                                            counted(std::ssize(nodes), "node"));
      located_.faults.push_back(std::move(*fault));
    }
    return fault.has_value();
  }

  /// Removes the faulty step from the search, along with its faulty twins, since each of those
  /// would cost another bisection.
  void set_aside(RuntimeFault& fault) {
    const Graph& graph = bisection_.graph();
    const NodeId blamed = node_named(graph, fault.finding.node);
    std::vector<std::string> tried;
    std::vector<std::string> untried;
    for (const Twin& twin :
         find_faulty_twins(bisection_, fault.culprit.value(), blamed, fault.symptom, left_)) {
      (twin.was_tried ? tried : untried).push_back(graph.node(twin.blamed).name);
      fault.finding.nodes.push_back(graph.node(twin.blamed).name);
      add_site(bisection_, twin.blamed, fault);
      left_.erase(twin.last);
    }
    left_.erase(fault.last);
    if (!tried.empty()) {
      fault.finding.message += fmt::format("\nIt goes wrong at {} too.", listed(tried, 4));
    }
    if (!untried.empty()) {
      fault.finding.message += fmt::format(
          "\nWritten the same way, and so suspected but not tried: {}.", listed(untried, 4));
    }
  }

  const Bisection& bisection_;
  const FaultThreshold& threshold_;
  const FindingListener& announce_;
  Piece left_;
  Located located_;
  size_t announced_ = 0;  // of its faults
};

}  // namespace

Located locate_faults(const Bisection& bisection, const FaultThreshold& threshold,
                      const Piece& within, const FindingListener& announce) {
  return Locator(bisection, threshold, within, announce).run();
}

Located locate_gross_faults(const Bisection& bisection) {
  const Trial probed = bisection.probe(bisection.steps().all());
  Located located;
  for (const Miscompute& group : miscomputes_in(probed, kGrossDb)) {
    // Skip an unexplained NaN or infinity: it may be overflow inside the node, not a runtime bug.
    const Flaw flaw = group.errors.front().flaw;
    const bool is_finite = flaw == Flaw::None || flaw == Flaw::OtherShape;
    if (!group.is_rounding && !group.is_score_noise && (is_finite || !group.behaviour.empty())) {
      located.faults.push_back(miscompute_fault(bisection, probed, group));
    }
  }
  return located;
}

}  // namespace plumb
