#include "diagnose/integers/fix.h"

#include <fmt/core.h>

#include "diagnose/integers/planned.h"
#include "diagnose/integers/widening.h"
#include "diagnose/tidl/border.h"
#include "diagnose/tidl/remedies.h"
#include "quantize/bias_correction.h"
#include "quantize/lower.h"
#include "quantize/split_concat.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Other runtimes round a little differently.
constexpr double kMarginDb = 0.7;

/// A free change is kept if it gains this much on the rounding that it concerns.
constexpr double kWorthwhileDb = 2;

/// Roundings that alone leave the outputs this far above the goal are not worth changing.
constexpr double kHarmlessDb = 12;

/// A flag of a config has to gain this much on the whole model.
constexpr double kWorthAFlagDb = 0.5;

constexpr double kGoalStepDb = 3;
constexpr int kMostRounds = 12;

IntegerChange describe_widening(const WidenedQuantizer& widened, Cause cause) {
  const Quantizer& quantizer = widened.effect.quantizer;
  const std::string what =
      quantizer.is_weights ? "its weights" : fmt::format("'{}'", quantizer.tensor);
  if (widened.bits == kFloatBits) {
    return {"float32", cause, quantizer.node, fmt::format("Kept {} in float32.", what)};
  }
  return {"int16", cause, quantizer.node, fmt::format("Gave {} 16 bits.", what)};
}

double pass_mark_of(const IntegerPlan& plan, const IntegerFixOptions& options) {
  return options.min_sqnr_db.value_or(plan.scheme.default_pass_mark());
}

class IntegerFixer {
 public:
  IntegerFixer(const Graph& model, IntegerPlan plan, Workspace& calibration, Workspace& workspace,
               const IntegerFixOptions& options)
      : model_(model),
        calibration_(calibration),
        workspace_(workspace),
        options_(options),
        comparator_(integer_comparator(
            workspace, model,
            Statistic::median(pass_mark_of(plan, options), plan.scheme.holds_out))),
        plan_(std::move(plan)) {
    result_.precision = plan_.scheme.name();
    result_.pass_mark_db = pass_mark_of(plan_, options);
    is_corrected_ =
        std::any_of(plan_.weights.begin(), plan_.weights.end(),
                    [](const WeightChoice& choice) { return !choice.bias_error.empty(); });
  }

  IntegerFix run() && {
    result_.before = examine(plan_);
    if (!accept(plan_, result_.before, 0)) {
      if (plan_.scheme.config) {
        stop_folding();
        add_calibration_flags();
      } else {
        split_concats();
        improve_ranges();
      }
      if (result_.changes.empty() || !try_plan(plan_)) {
        widen_until_accepted();
      }
    }
    return std::move(result_);
  }

 private:
  Verdict examine(const IntegerPlan& plan) {
    return comparator_.examine(lower(plan), workspace_.all_samples());
  }
  size_t worst_sample() const { return result_.before.score().sample; }
  bool matters(const Effect& effect) const {
    return effect.score.db < result_.pass_mark_db + kHarmlessDb;
  }

  bool accept(const IntegerPlan& plan, Verdict verdict, double margin_db) {
    last_db_ = verdict.score().db;
    if (last_db_ < result_.pass_mark_db + margin_db ||
        (options_.is_acceptable && !options_.is_acceptable(lower(plan)))) {
      return false;
    }
    result_.plan = plan;
    result_.after = std::move(verdict);
    count_wide_layers(plan);
    return true;
  }

  /// Bias corrections fit one set of choices, so they are made anew for each.
  bool try_plan(IntegerPlan plan) {
    plan.forget_bias_errors();
    if (plan.scheme.config) {
      if (plan.scheme.config->has(tidl::kBiasCalibration)) {
        correct_biases(plan, calibration_);
      }
      return accept(plan, examine(plan), kMarginDb);
    }
    Verdict verdict = examine(plan);
    if (is_corrected_) {
      IntegerPlan corrected = plan;
      correct_biases(corrected, calibration_);
      if (Verdict better = examine(corrected); better.score().db > verdict.score().db) {
        return accept(corrected, std::move(better), kMarginDb);
      }
    }
    return accept(plan, std::move(verdict), kMarginDb);
  }

  void stop_folding() {
    const std::vector<tidl::BorderError> borders =
        tidl::measure_borders(model_, plan_.scheme, comparator_);
    Scheme scheme = plan_.scheme;
    if (!scheme.config || borders.empty() ||
        borders.front().score.db >= result_.pass_mark_db + kHarmlessDb) {
      return;
    }
    scheme.config->fold = 0;
    plan_ = quantize(model_, scheme, calibration_).plan;
    result_.changes.push_back(
        {"config", Cause::Padding, borders.front().fold.convolution,
         fmt::format("Set foldPreBnConv2D = 0, since the fold's wrong border alone left the "
                     "outputs at {}.",
                     describe_db(borders.front().score.db))});
  }

  void add_calibration_flags() {
    Verdict best = examine(plan_);
    for (const tidl::FreeRemedy& remedy : tidl::free_remedies()) {
      const std::optional<Scheme> scheme = tidl::with_flag(plan_.scheme, remedy.flag);
      // With a further test to pass, the mark alone does not say that enough has been done.
      const bool is_enough =
          !options_.is_acceptable && best.score().db >= result_.pass_mark_db + kMarginDb;
      if (!scheme || is_enough || (remedy.flag == tidl::kBiasCalibration && !scheme->tuning)) {
        continue;
      }
      IntegerPlan plan = make_integer_plan(plan_.source, *scheme);
      if (scheme->config && scheme->config->has(tidl::kBiasCalibration)) {
        correct_biases(plan, calibration_);
      }
      Verdict verdict = examine(plan);
      if (const double gain_db = mean_db(verdict) - mean_db(best); gain_db >= kWorthAFlagDb) {
        result_.changes.push_back(
            {"config", remedy.cause, tidl::node_most_changed(plan_, plan, remedy.flag),
             fmt::format("Added {} to calibrationOption, for {:+.1f} dB: {}. That applies to the "
                         "whole model, and changes this layer most.",
                         static_cast<unsigned>(remedy.flag), gain_db, remedy.description)});
        plan_ = std::move(plan);
        best = std::move(verdict);
      }
    }
  }

  void split_concats() {
    std::vector<std::string> tensors;
    const PlannedQuantizers quantizers(plan_);
    const Sensitivity sensitivity(quantizers, comparator_, worst_sample());
    for (const Effect& effect : sensitivity.effects()) {
      if (effect.quantizer.op == "Concat" && !plan_.scheme.keeps_tensors && matters(effect)) {
        tensors.push_back(effect.quantizer.tensor);
      }
    }
    double db = sensitivity.db_without({});
    for (const std::string& tensor : tensors) {
      RangeStatistics shapes;
      shapes.run(workspace_, plan_.graph(), {worst_sample()});
      const ValueId joined = plan_.graph().find_value(tensor);
      const std::string node = plan_.graph().node(plan_.graph().producer(joined)).name;
      std::optional<Graph> split = split_concat(plan_.graph(), joined, shapes);
      if (!split) {
        continue;
      }
      IntegerPlan plan =
          make_integer_plan(calibrate(std::move(*split), plan_.scheme, calibration_), plan_.scheme);
      if (const double split_db = sensitivity.score(lower(plan)).db;
          split_db >= db + kWorthwhileDb) {
        db = split_db;
        plan_ = std::move(plan);
        result_.changes.push_back(
            {"split", Cause::RangeMismatch, node,
             "Split the convolutions that read it, so that each part keeps its own scale."});
      }
    }
  }

  void improve_ranges() {
    const PlannedQuantizers quantizers(plan_);
    const Sensitivity sensitivity(quantizers, comparator_, worst_sample());
    const RangeStatistics ranges = measure_ranges(plan_.graph(), workspace_, worst_sample());
    for (const Effect& effect : sensitivity.effects()) {
      if (!effect.quantizer.is_weights && matters(effect)) {
        improve_range(quantizers, sensitivity, effect, ranges);
      }
    }
  }

  void improve_range(const PlannedQuantizers& quantizers, const Sensitivity& sensitivity,
                     const Effect& effect, const RangeStatistics& ranges) {
    const size_t tensor = quantizers.index_of(effect.position);
    const Interval old = plan_.tensors[tensor].extent;
    double best_db = effect.score.db + kWorthwhileDb;
    bool is_changed = false;
    for (const Calibration method :
         {Calibration::MinMax, Calibration::Mse, Calibration::Percentile, Calibration::Entropy}) {
      IntegerPlan alone = quantizers.plan_with_only({effect.position});
      alone.choose(tensor, effect.quantizer.bits, method);
      if (const double db = sensitivity.score(lower(alone)).db; db > best_db) {
        best_db = db;
        plan_.tensors[tensor] = alone.tensors[tensor];
        is_changed = true;
      }
    }
    if (is_changed) {
      const Interval now = plan_.tensors[tensor].extent;
      result_.changes.push_back(
          {"range", find_reason(quantizers, sensitivity, effect, ranges).cause,
           effect.quantizer.node,
           fmt::format("'{}' now spans {} to {}, and not {} to {}.", effect.quantizer.tensor,
                       readable(now.low), readable(now.high), readable(old.low),
                       readable(old.high))});
    }
  }

  /// The search sees a few samples and no bias correction, so the goal is adjusted by what it
  /// gives.
  void widen_until_accepted() {
    const PlannedQuantizers quantizers(plan_);
    const Sensitivity sensitivity(quantizers, comparator_, worst_sample());
    const Widener widener(quantizers, sensitivity, layer_macs(plan_, workspace_),
                          options_.allows_float && plan_.scheme.profile != Profile::Tidl);
    const RangeStatistics ranges = measure_ranges(plan_.graph(), workspace_, worst_sample());
    const auto reason_for = [&](const Effect& effect) {
      return find_reason(quantizers, sensitivity, effect, ranges);
    };
    double goal_db = result_.pass_mark_db + kMarginDb;
    for (int round = 0; round < kMostRounds; ++round) {
      std::optional<Widening> widening = widener.widen(goal_db);
      if (!widening) {
        break;
      }
      if (try_plan(widening->plan)) {
        for (const WidenedQuantizer& widened : widening->quantizers) {
          result_.changes.push_back(describe_widening(widened, reason_for(widened.effect).cause));
        }
        return;
      }
      const double shortfall_db = result_.pass_mark_db + kMarginDb - last_db_;
      goal_db = std::max(goal_db, widening->db) +
                (shortfall_db > 0 ? std::clamp(shortfall_db, kMarginDb, kGoalStepDb) : kGoalStepDb);
    }
    result_.findings =
        explain_quantizers(plan_.graph(), sensitivity, goal_db, workspace_.samples(), reason_for);
  }

  void count_wide_layers(const IntegerPlan& plan) {
    const std::vector<double> macs = layer_macs(plan, workspace_);
    double all_macs = 0;
    double wide_macs = 0;
    for (size_t i = 0; i < macs.size(); ++i) {
      all_macs += macs[i];
      if (is_wide(plan, i)) {
        wide_macs += macs[i];
        result_.wide_layers.push_back(plan.graph().node(plan.layout().layers[i].node).name);
      }
    }
    result_.layer_count = macs.size();
    result_.wide_mac_share = all_macs > 0 ? wide_macs / all_macs : 0;
  }

  const Graph& model_;
  Workspace& calibration_;
  Workspace& workspace_;
  const IntegerFixOptions& options_;
  Comparator comparator_;
  IntegerPlan plan_;
  bool is_corrected_ = false;
  double last_db_ = 0;
  IntegerFix result_;
};

}  // namespace

IntegerFix fix_planned(const Graph& model, IntegerPlan plan, Workspace& calibration,
                       Workspace& workspace, const IntegerFixOptions& options) {
  workspace.share_weights_of(calibration);
  return IntegerFixer(model, std::move(plan), calibration, workspace, options).run();
}

}  // namespace plumb
