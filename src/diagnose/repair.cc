#include "diagnose/repair.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "diagnose/doubts.h"

namespace plumb {
namespace {

/// If a repair misses the aim, held-out samples may score this much below the searched ones.
constexpr double kHeldOutLossDb = 1;

/// The unchanged model counts as one.
constexpr size_t kMostRepairSteps = 5;

struct Attempt {
  Proposal proposal;
  Verdict verdict;
  bool passes = false;
  bool is_acceptable = true;
  std::vector<RepairStep> steps;  ///< Those that led to it, and then itself.

  bool is_good() const { return passes && is_acceptable; }
  double db() const { return verdict.score().db; }
};

bool has_method(const RepairStep& step, const std::string& method) {
  return std::count(step.methods.begin(), step.methods.end(), method) > 0;
}

/// Whether `next` keeps every method of `last`, and adds another.
bool builds_on(const RepairStep& next, const RepairStep& last) {
  return next.methods.size() > last.methods.size() &&
         std::all_of(last.methods.begin(), last.methods.end(),
                     [&](const std::string& method) { return has_method(next, method); });
}

/// The attempt takes the place of any earlier step that it does not build on.
std::vector<RepairStep> with_step(std::vector<RepairStep> steps, const Attempt& attempt) {
  RepairStep next{attempt.proposal.model, {}, attempt.verdict};
  for (const Change& change : attempt.proposal.changes) {
    if (!has_method(next, change.method)) {
      next.methods.push_back(change.method);
    }
  }
  while (steps.size() >= kMostRepairSteps || (steps.size() > 1 && !builds_on(next, steps.back()))) {
    steps.pop_back();
  }
  steps.push_back(std::move(next));
  return steps;
}

class RepairLoop {
 public:
  RepairLoop(const std::shared_ptr<ModelUnderTest>& model, const RepairOptions& options,
             ResultListener listener)
      : options_(options),
        unchanged_(verified({model}, {})),
        all_(unchanged_.verdict.samples()),
        listener_(std::move(listener)) {}

  Repaired run() && {
    SampleIds searched = all_;
    if (all_.size() >= kSamplesToHoldOutOfSearch) {
      std::erase_if(searched, is_held_out);
    }
    Attempt best = search(searched);
    if (searched != all_ && !holds_on_held_out(best, searched) && !Budget::is_spent()) {
      note_second_search(best);
      searched = all_;
      Attempt second = search(all_);
      if (!Budget::cut_short() || may_replace(best, second)) {
        best = std::move(second);
      }
    }
    return conclude(std::move(best), was_led_by_all_ ? 0 : all_.size() - searched.size());
  }

 private:
  double mark_db() const { return unchanged_.verdict.tolerance.pass_mark_db; }
  double aim_db() const { return mark_db() + goal_.aim_db; }

  Attempt verified(Proposal proposal, const std::vector<RepairStep>& earlier) const {
    ModelUnderTest& model = *proposal.model;
    Attempt attempt{std::move(proposal), model.measure_worst_case()};
    attempt.passes = model.passes(attempt.verdict);
    attempt.is_acceptable =
        !attempt.passes || !options_.is_acceptable || options_.is_acceptable(model.graph());
    if (model.format().is_quantized()) {
      attempt.steps = with_step(earlier, attempt);
    }
    return attempt;
  }

  bool needs_nothing() const {
    return unchanged_.is_good() && unchanged_.db() >= mark_db() + goal_.enough_db;
  }

  /// A later proposal replaces a passing one only if it passes too, and reaches the aim or at least
  /// the same score.
  bool may_replace(const Attempt& best, const Attempt& next) const {
    return !best.is_good() || (next.is_good() && next.db() >= std::min(aim_db(), best.db()));
  }

  Attempt search(const SampleIds& samples) {
    Attempt best = unchanged_;
    try {
      search_ = unchanged_.proposal.model->search_repairs(samples, options_);
      goal_ = search_ ? search_->goal() : RepairGoal();
      if (!search_ || (needs_nothing() && !search_->finds_latent_fault(*best.proposal.model))) {
        return best;
      }
      if (const ResultListener listener = std::exchange(listener_, nullptr)) {
        listener(unrepaired());
      }
      improve(best, samples);
    } catch (const Stopped&) {
      return best;  // It has been verified on all samples, unlike whatever was being tried.
    }
    return best;
  }

  void improve(Attempt& best, const SampleIds& samples) {
    Feedback feedback{best.verdict.only(samples), best.is_acceptable};
    std::vector<RepairStep> steps = best.steps;
    while (std::optional<Proposal> proposal = search_->propose(feedback)) {
      was_led_by_all_ = was_led_by_all_ || !feedback.is_acceptable;
      Attempt next = verified(std::move(*proposal), steps);
      steps = next.steps;
      feedback = {next.verdict.only(samples), next.is_acceptable};
      if (may_replace(best, next)) {
        best = std::move(next);
      }
    }
  }

  /// Whether the result holds on the held-out samples. Also true if it fails on the searched
  /// samples, since a second search with more would not help.
  bool holds_on_held_out(const Attempt& best, const SampleIds& searched) const {
    const double searched_db = best.verdict.only(searched).score().db;
    if (needs_nothing() || searched_db < mark_db() || !best.is_acceptable) {
      return true;
    }
    return best.passes &&
           best.db() >= (searched_db >= aim_db() ? aim_db() : searched_db - kHeldOutLossDb);
  }

  void note_second_search(const Attempt& first) {
    if (!first.verdict.passes()) {
      notes_.push_back(
          fmt::format("{} was held out of the search, and showed a fault that the other samples "
                      "did not, so the search was repeated on all; more data may show more",
                      first.verdict.tolerance.is_median
                          ? "a quarter of the data"
                          : first.verdict.origins.at(first.verdict.score().sample)));
    }
  }

  RepairSummary start_summary() const {
    RepairSummary summary{unchanged_.verdict};
    summary.fails_only_in_half =
        !unchanged_.passes && unchanged_.proposal.model->is_worst_in_half();
    return summary;
  }

  CheckResult unrepaired() const {
    ModelUnderTest& model = *unchanged_.proposal.model;
    CheckResult result{.format = model.format(), .verdict = unchanged_.verdict, .notes = notes_};
    result.repair = start_summary();
    model.summarize(result);
    return result;
  }

  CheckResult explain_failure() const {
    try {
      CheckResult result = unrepaired();
      if (search_) {
        search_->explain_failure(result);
      } else {
        unchanged_.proposal.model->diagnose(result);
      }
      return result;
    } catch (const Stopped&) {
      return unrepaired();
    }
  }

  Repaired conclude(Attempt best, size_t held_out) {
    if (!best.is_good()) {
      return {nullptr, explain_failure()};
    }
    ModelUnderTest& model = *best.proposal.model;
    for (std::string& note : search_ ? search_->notes() : std::vector<std::string>()) {
      notes_.push_back(std::move(note));
    }
    CheckResult result{
        .format = model.format(), .verdict = best.verdict, .notes = std::move(notes_)};
    RepairSummary& summary = result.repair.emplace(start_summary());
    summary.is_found = true;
    summary.changes = std::move(best.proposal.changes);
    summary.held_out = summary.changes.empty() ? 0 : held_out;
    const bool is_cut_short = Budget::cut_short().has_value();
    const Budget overtime;
    summary.stress = search_ ? search_->stress(model) : std::vector<StressResult>();
    model.describe_repair(result, options_);
    // A model that passes on its samples was searched for a reason, or not yet for latent faults.
    if (is_cut_short && (summary.changes.empty() || search_->finds_latent_fault(model))) {
      result.doubts.push_back(
          doubt_cut_short("before the faults that other data may show were ruled out or repaired"));
      return {nullptr, std::move(result)};
    }
    return {best.proposal.model, std::move(result), std::move(best.steps)};
  }

  const RepairOptions& options_;
  const Attempt unchanged_;
  const SampleIds all_;
  ResultListener listener_;  // null once it has been told
  std::unique_ptr<RepairSearch> search_;
  RepairGoal goal_;
  bool was_led_by_all_ = false;  // by the options' further test, which sees every sample
  std::vector<std::string> notes_;
};

}  // namespace

Repaired repair(const std::shared_ptr<ModelUnderTest>& model, const RepairOptions& options,
                const ResultListener& listener) {
  return RepairLoop(model, options, listener).run();
}

}  // namespace plumb
