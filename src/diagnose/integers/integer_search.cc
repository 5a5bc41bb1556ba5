#include "diagnose/integers/integer_search.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "diagnose/integers/findings.h"
#include "diagnose/remedies/widening.h"
#include "quantize/tuning/bias_correction.h"

namespace plumb {
namespace {

/// The most by which one round raises the goal. It takes the whole step if only the further test
/// has failed, since that gives no shortfall in dB.
constexpr double kGoalStepDb = 3;
constexpr int kMostRounds = 12;

/// Measures the sensitivity of one plan once, then widens more of its quantizers in each round.
class WideningRounds {
 public:
  WideningRounds(const IntegerRepair& repair, bool allows_float)
      : model_(repair.model),
        quantizers_(repair.plan),
        sensitivity_(quantizers_, model_.comparator(), repair.before),
        macs_(layer_macs(repair.plan, model_.workspace())),
        allows_float_(allows_float),
        goal_db_(repair.before.goal_db() + kIntegerAimDb) {}

  /// Widening is scored on a few samples without bias correction, so it can misjudge. Each round
  /// raises its goal by the last proposal's shortfall on all the searched samples.
  std::optional<Widening> next(double shortfall_db) {
    if (rounds_++ > 0) {
      goal_db_ +=
          shortfall_db > 0 ? std::clamp(shortfall_db, kIntegerAimDb, kGoalStepDb) : kGoalStepDb;
    }
    std::optional<Widening> widening =
        rounds_ <= kMostRounds
            ? widen_quantizers(quantizers_, sensitivity_, macs_, allows_float_, goal_db_)
            : std::nullopt;
    goal_db_ = widening ? std::max(goal_db_, widening->db) : goal_db_;
    return widening;
  }

  Change describe(const WidenedQuantizer& widened) {
    const Quantizer& quantizer = widened.effect->quantizer;
    const std::string what =
        quantizer.is_weights ? "its weights" : fmt::format("'{}'", quantizer.tensor);
    return {widened.format.long_name(), reason_for(*widened.effect).cause, quantizer.node,
            widened.format.is_float() ? fmt::format("Kept {} in float32.", what)
                                      : fmt::format("Gave {} {} bits.", what, widened.format.bits)};
  }

  std::vector<Finding> obstacles() {
    return explain_quantizers(sensitivity_, goal_db_, model_.workspace().samples(),
                              [&](const Effect& effect) { return reason_for(effect); });
  }

 private:
  const Reason& reason_for(const Effect& effect) {
    if (!reasons_.contains(effect.position)) {
      reasons_[effect.position] = model_.find_reason(quantizers_, sensitivity_, effect);
    }
    return reasons_[effect.position];
  }

  const IntegerUnderTest& model_;
  PlannedQuantizers quantizers_;
  Sensitivity sensitivity_;
  std::vector<double> macs_;
  bool allows_float_;
  double goal_db_;
  int rounds_ = 0;
  std::map<size_t, Reason> reasons_;
};

class IntegerSearch final : public RepairSearch {
 public:
  IntegerSearch(const IntegerUnderTest& model, SampleIds samples, const RepairOptions& options)
      : model_(model),
        samples_(std::move(samples)),
        options_(options),
        repair_{.model = model,
                .has_further_test = options.is_acceptable != nullptr,
                .allows_float = options.allows_float32,
                .plan = *model.integer_plan()} {}

  RepairGoal goal() const override { return {0, kIntegerAimDb}; }

  std::optional<Proposal> propose(const Feedback& last) override {
    const double shortfall_db =
        last.verdict.tolerance.pass_mark_db + kIntegerAimDb - last.verdict.score().db;
    // The user chose the float16 layers, so no repair may change them.
    if (!model_.float_findings().empty() || (shortfall_db <= 0 && last.is_acceptable)) {
      return std::nullopt;
    }
    if (!std::exchange(has_started_, true)) {
      repair_.before = last.verdict;
      for (const IntegerRemedy remedy : model_.rules().remedies) {
        remedy(repair_);
      }
      if (!repair_.changes.empty()) {
        return proposal_of(repair_.plan);
      }
    }
    return widen(shortfall_db);
  }

  void explain_failure(CheckResult& result) override {
    result.findings = rounds_ ? rounds_->obstacles() : model_.float_findings();
  }

 private:
  std::optional<Proposal> widen(double shortfall_db) {
    if (!rounds_) {
      rounds_ = std::make_unique<WideningRounds>(repair_, options_.allows_float32);
    }
    std::optional<Widening> widening = rounds_->next(shortfall_db);
    if (!widening) {
      return std::nullopt;
    }
    Proposal proposal = proposal_of(std::move(widening->plan));
    for (const WidenedQuantizer& widened : widening->quantizers) {
      proposal.changes.push_back(rounds_->describe(widened));
    }
    return proposal;
  }

  /// Bias corrections are valid only for the plan that they were measured on, so recompute them.
  Proposal proposal_of(IntegerPlan plan) const {
    const std::vector<WeightChoice>& weights = model_.integer_plan()->weights;
    const bool was_corrected =
        std::any_of(weights.begin(), weights.end(),
                    [](const WeightChoice& choice) { return !choice.bias_error.empty(); });
    plan.forget_bias_errors();
    if (plan.scheme.is_prescribed ? plan.scheme.corrects_biases : was_corrected) {
      IntegerPlan corrected = plan;
      correct_biases(corrected, repair_.calibration());
      if (plan.scheme.is_prescribed || db_of(corrected) > db_of(plan)) {
        plan = std::move(corrected);
      }
    }
    return {std::make_shared<IntegerUnderTest>(model_, std::move(plan)), repair_.changes};
  }

  double db_of(const IntegerPlan& plan) const {
    return model_.comparator().compare(lower(plan), samples_).score().db;
  }

  const IntegerUnderTest& model_;
  SampleIds samples_;
  const RepairOptions& options_;
  IntegerRepair repair_;
  bool has_started_ = false;
  std::unique_ptr<WideningRounds> rounds_;
};

}  // namespace

std::unique_ptr<RepairSearch> search_integer_repairs(const IntegerUnderTest& model,
                                                     const SampleIds& samples,
                                                     const RepairOptions& options) {
  return std::make_unique<IntegerSearch>(model, samples, options);
}

}  // namespace plumb
