#include "diagnose/floats/float_search.h"

#include <algorithm>
#include <utility>

#include "diagnose/floats/explain.h"
#include "diagnose/floats/latent_faults.h"
#include "diagnose/floats/unexplained.h"
#include "diagnose/remedies/headroom.h"
#include "precision/arithmetic.h"

namespace plumb {
namespace {

/// A margin above the aim, so that a repair also holds on a runtime that sums in another order and
/// so rounds differently.
constexpr double kSearchMarginDb = 1;

/// Where rounding is diffuse, every further dB takes a large part of the model, so a repair settles
/// for this much above the pass mark.
constexpr double kModestAimDb = 3;

class FloatSearch final : public RepairSearch {
 public:
  FloatSearch(const FloatUnderTest& original, SampleIds samples, const RepairOptions& options)
      : original_(original),
        model_(original.model()),
        comparator_(original.comparator()),
        samples_(std::move(samples)),
        options_(options),
        mark_db_(comparator_.tolerance().pass_mark_db),
        sample_ranges_(model_, original.workspace()),
        stress_(comparator_, samples_) {
    for (const auto& entry : model_.plan().by_node) {
      pinned_.push_back(entry.first);
    }
  }

  RepairGoal goal() const override { return {kFloatAimDb, kFloatAimDb}; }

  bool finds_latent_fault(const ModelUnderTest& model) override {
    return has_latent_fault(with_arithmetic(model.graph(), model_.plan().arithmetic), stress_);
  }

  /// Goes on from the stage that it has reached, until one has something to propose.
  std::optional<Proposal> propose(const Feedback& last) override {
    const Score score = last.verdict.score();
    if (stage_ == Stage::Faults) {
      if (std::optional<Proposal> proposal = repair_faults(score)) {
        return proposal;
      }
      stage_ = last.verdict.passes() ? Stage::LatentFaults : Stage::Finished;
    }
    const double needed_db = std::min(aim_db(), score.db);
    if (stage_ == Stage::LatentFaults) {
      stage_ = Stage::Headroom;
      if (repair_latent_faults(repair_, samples_, needed_db, judges())) {
        return proposal_of(repair_);
      }
    }
    const bool wants_headroom = std::exchange(stage_, Stage::Finished) == Stage::Headroom;
    return wants_headroom && wide_ && last.verdict.passes() ? add_headroom(repair_, needed_db)
                                                            : std::nullopt;
  }

  std::vector<StressResult> stress(const ModelUnderTest& repaired) override {
    // As on the user's samples, the worse of the two arithmetics counts.
    std::vector<Graph> graphs = {repaired.graph()};
    if (arithmetic_of(graphs.front()) != model_.plan().arithmetic) {
      graphs.push_back(with_arithmetic(graphs.front(), model_.plan().arithmetic));
    }
    return stress_.results(graphs);
  }

  std::vector<std::string> notes() const override {
    if (!is_diffuse_) {
      return {};
    }
    return {
        "rounding is diffuse here: every node adds a little error, and each further dB would "
        "take many more in float32, so fix did not go on to its aim or try nodes one by one"};
  }

  void explain_failure(CheckResult& result) override {
    std::string remedy =
        "No rewrite or change of constants was found that repairs this; those nodes need float32.";
    const SampleIds all = original_.workspace().all_samples();
    if (!wide_ && !pinned_.empty()) {
      remedy = "Leave these nodes out of <<layer-precision>>, which fix never overrides.";
      search({mark_db_, all, result.verdict.score().sample, model_.narrow_layers()});
    }
    if (!wide_) {
      result.findings = {unexplained_finding(model_, comparator_, all)};
      return;
    }
    result.findings =
        explain_faults(model_, comparator_, *wide_,
                       repair_.uncured.empty() ? faults_ : repair_.uncured, sample_ranges_);
    for (Finding& finding : result.findings) {
      finding.remedy = remedy;
    }
    if (original_.is_for_any_arithmetic()) {
      result.notes.emplace_back(
          "a repair was sought for half arithmetic too; for a device that does not have it, add "
          "<<arithmetic fp32>>");
    }
  }

 private:
  enum class Stage { Faults, LatentFaults, Headroom, Finished };

  double aim_db() const { return mark_db_ + kFloatAimDb; }
  RepairJudges judges() const { return {comparator_, stress_, options_}; }

  /// Nothing, once the faults that the samples show are repaired, or cannot be.
  std::optional<Proposal> repair_faults(const Score& score) {
    if (!wide_) {
      return score.db < aim_db() && find_faults_of(score) ? std::optional(choose_remedies(*wide_))
                                                          : std::nullopt;
    }
    // Edits are tried only on the failing samples. If they broke another, add it and choose again.
    SampleIds& failing = wide_->failing_samples;
    if (score.db >= goal_db_ || std::count(failing.begin(), failing.end(), score.sample) > 0) {
      return std::nullopt;
    }
    failing.push_back(score.sample);
    return choose_remedies(*wide_);
  }

  bool search(const SearchGoal& goal) {
    goal_db_ = goal.db;
    wide_ = find_wide_set(model_, comparator_, goal);
    if (wide_) {
      goal_db_ = wide_->goal_db;
      is_diffuse_ = goal_db_ < goal.db || !wide_->diffuse.empty();
      faults_ = find_faults(model_, comparator_, *wide_, goal_db_, sample_ranges_);
    }
    return wide_.has_value();
  }

  /// Searches for layers that reach the aim or, if even float32 cannot, the pass mark.
  bool find_faults_of(const Score& failure) {
    const LayerSet candidates = model_.unpinned_layers();
    const bool is_found =
        search({.db = aim_db() + kSearchMarginDb,
                .samples = samples_,
                .failing_sample = failure.sample,
                .candidates = candidates,
                .modest_db = mark_db_ + kModestAimDb,
                .guards_lengths = options_.allows_float32}) ||
        (failure.db < mark_db_ && search({mark_db_, samples_, failure.sample, candidates}));
    if (is_found) {
      ranges_.run(original_.workspace(), model_.widened(), samples_);
    }
    return is_found;
  }

  Proposal choose_remedies(const WideSet& wide) {
    is_minimal_ = wide.is_minimal;
    repair_ = choose_repairs(model_, wide, faults_, ranges_, goal_db_, judges());
    return proposal_of(repair_);
  }

  Proposal proposal_of(const FloatRepair& repair) {
    last_ = std::make_shared<FloatUnderTest>(original_, repair, is_minimal_);
    return {last_, repair.changes};
  }

  std::optional<Proposal> add_headroom(FloatRepair roomier, double needed_db) {
    const std::vector<Headroom> risks =
        find_risks(roomier, comparator_, last_->narrow_run(),
                   std::max(options_.headroom, kNearOverflowFactor), needed_db);
    last_->set_risks(risks);
    const LayerSet pinned = roomier.model.layers_named(pinned_);
    const size_t covered =
        options_.allows_float32 ? buy_headroom(roomier, risks, pinned, options_.headroom) : 0;
    if (covered == 0) {
      return std::nullopt;
    }
    Proposal proposal = proposal_of(roomier);
    last_->set_risks({risks.begin() + static_cast<ptrdiff_t>(covered), risks.end()});
    return proposal;
  }

  const FloatUnderTest& original_;
  const MixedModel& model_;
  Comparator& comparator_;
  SampleIds samples_;
  const RepairOptions& options_;
  double mark_db_;
  std::vector<std::string> pinned_;  // the user chose their types
  SampleRanges sample_ranges_;
  RangeStatistics ranges_;
  StressTest stress_;

  double goal_db_ = 0;
  std::optional<WideSet> wide_;
  std::vector<Fault> faults_;
  FloatRepair repair_{model_};
  std::shared_ptr<FloatUnderTest> last_;
  bool is_minimal_ = true;
  bool is_diffuse_ = false;
  Stage stage_ = Stage::Faults;
};

}  // namespace

std::unique_ptr<RepairSearch> search_float_repairs(const FloatUnderTest& model,
                                                   const SampleIds& samples,
                                                   const RepairOptions& options) {
  return std::make_unique<FloatSearch>(model, samples, options);
}

}  // namespace plumb
