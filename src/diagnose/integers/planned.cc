#include "diagnose/integers/planned.h"

#include <fmt/core.h>

#include <cmath>

#include "quantize/lower.h"
#include "quantize/tidl/arithmetic.h"
#include "support/text.h"

namespace plumb {
namespace {

class Examiner {
 public:
  Examiner(const PlannedQuantizers& quantizers, const Sensitivity& sensitivity,
           const Effect& effect, const RangeStatistics& ranges)
      : sensitivity_(sensitivity),
        effect_(effect),
        ranges_(ranges),
        index_(quantizers.index_of(effect.position)),
        alone_(quantizers.plan_with_only({effect.position})),
        grids_(params_of(alone_)),
        graph_(alone_.graph()) {}

  Reason of_weights() const {
    for (const auto test : {&Examiner::as_bias, &Examiner::as_channel_range}) {
      if (std::optional<Reason> reason = (this->*test)()) {
        return *reason;
      }
    }
    return {Cause::PrecisionLoss,
            fmt::format("Its weights reach {}, and {} bits are too coarse for them.",
                        readable(*std::max_element(peaks().begin(), peaks().end())),
                        effect_.quantizer.bits),
            "",
            said("Give this layer 16 bits, or keep it in float.",
                 "Add this layer to params16bitNamesList.")};
  }

  Reason of_tensor() const {
    for (const auto test :
         {&Examiner::as_outliers, &Examiner::as_calibration, &Examiner::as_mismatch}) {
      if (std::optional<Reason> reason = (this->*test)()) {
        return *reason;
      }
    }
    return {Cause::PrecisionLoss,
            fmt::format("'{}' spans {} to {}, in steps of {}: too coarse for what follows.",
                        effect_.quantizer.tensor, readable(grid().low()), readable(grid().high()),
                        readable(grid().scale)),
            "",
            said("Give this tensor 16 bits, or keep it in float.",
                 "Add its layer to outputFeature16bitNamesList.")};
  }

 private:
  /// Advice in the words of the command line, or of the config that is being rehearsed.
  std::string said(const char* of_flags, const char* of_config) const {
    return alone_.scheme.config ? of_config : of_flags;
  }

  const std::vector<float>& peaks() const { return alone_.source->weight_peaks[index_]; }
  const QuantParams& grid() const { return grids_.tensors[index_]; }
  double reach() const { return std::max(-grid().low(), grid().high()); }
  ValueId root() const { return alone_.layout().tensors[index_].root; }
  const TensorStatistics& calibrated() const { return alone_.source->statistics[index_]; }

  std::optional<std::string> gain(const IntegerPlan& changed, std::string_view change) const {
    const double db = sensitivity_.score(lower(changed)).db;
    if (db < effect_.score.db + kConfirmingGainDb) {
      return std::nullopt;
    }
    return describe_experiment(change, db);
  }

  std::optional<Reason> as_bias() const {
    IntegerPlan exact = alone_;
    exact.weights[index_].has_exact_bias = true;
    const auto proof =
        alone_.scheme.has_tidl_arithmetic() ? gain(exact, "with an exact bias") : std::nullopt;
    if (!proof) {
      return std::nullopt;
    }
    const float step = grids_.weights[index_].front().scale;
    const float own_step = params_of(exact).weights[index_].front().scale;
    const std::string harm =
        step > own_step
            ? fmt::format("To make room for it, TIDL coarsens the weights' step from {} to {}.",
                          readable(own_step), readable(step))
            : "TIDL gives it one scale, and no more bits than the weights have.";
    return Reason{
        Cause::RangeMismatch,
        fmt::format("Its bias reaches {}. {}", readable(tidl::bias_peak(alone_, index_)), harm),
        *proof, said("Give this layer 16 bits.", "Add this layer to params16bitNamesList.")};
  }

  std::optional<Reason> as_channel_range() const {
    const std::vector<QuantParams>& grids = grids_.weights[index_];
    const Node& node = graph_.node(alone_.layout().layers[index_].node);
    const std::optional<std::string> uneven =
        describe_uneven_channels(peaks(), grids.front().scale);
    IntegerPlan by_channel = alone_;
    by_channel.weights[index_].per_channel = true;
    const auto proof = uneven && grids.size() == 1 && !node.op->is("ConvTranspose")
                           ? gain(by_channel, "with a scale for each channel")
                           : std::nullopt;
    if (!proof) {
      return std::nullopt;
    }
    const char* of_flags =
        alone_.scheme.profile == Profile::Tidl
            ? "Let tuning equalize the layer, or give it 16 bits."
            : "Use --weight-scales per-channel; if the device cannot, let tuning equalize the "
              "layer, or give it 16 bits.";
    return Reason{
        Cause::ChannelRange, *uneven, *proof,
        said(of_flags, is_depthwise(graph_, node)
                           ? "Add 8 to calibrationOption, or this layer to params16bitNamesList."
                           : "Add this layer to params16bitNamesList.")};
  }

  /// The same extent, with the step that values up to `size` would get if they were alone.
  IntegerPlan with_step_for(double size) const {
    IntegerPlan finer = alone_;
    int& bits = finer.tensors[index_].bits;
    bits = std::min(kMostBits, bits + static_cast<int>(std::ceil(std::log2(reach() / size))));
    bits = bits == alone_.tensors[index_].bits ? kFloatBits : bits;
    return finer;
  }

  std::optional<Reason> as_outliers() const {
    const std::optional<Outliers> outliers =
        describe_outliers(effect_.quantizer.tensor, calibrated(), reach(), grid().scale);
    const auto proof = outliers
                           ? gain(with_step_for(outliers->rest), "with the step that the rest need")
                           : std::nullopt;
    if (!proof) {
      return std::nullopt;
    }
    const std::string clip = said("use --calibration percentile", "add 1 to calibrationOption");
    return Reason{
        Cause::Outliers, outliers->numbers, *proof,
        !outliers->sample.empty()
            ? fmt::format("Take that sample out of the calibration data, or {}.", clip)
            : fmt::format("If the large values matter, give this tensor 16 bits; if not, {}.",
                          clip),
        outliers->sample};
  }

  std::optional<Reason> as_calibration() const {
    const Range& seen = ranges_[graph_.value(root())].range;
    const bool clips = seen.peak() > kClippingFactor * reach() ||
                       seen.min() < grid().low() - (kClippingFactor - 1) * reach();
    if (!clips && reach() < kGrossFactor * seen.peak()) {
      return std::nullopt;
    }
    IntegerPlan fitted = alone_;
    fitted.tensors[index_].extent = {static_cast<float>(std::min(seen.min(), 0.0)),
                                     static_cast<float>(std::max(seen.max(), 0.0))};
    const auto proof = gain(fitted, "with a range that fits this data");
    if (!proof) {
      return std::nullopt;
    }
    return Reason{
        Cause::Calibration,
        fmt::format("'{}' was calibrated for {} to {}, but here it spans {} to {}, so {}.",
                    effect_.quantizer.tensor, readable(grid().low()), readable(grid().high()),
                    readable(seen.min()), readable(seen.max()),
                    clips ? "it is clipped" : "it uses few of its levels"),
        *proof,
        fmt::format(
            "Calibrate on data like this, prepared in the same way{}.",
            alone_.scheme.calibration == Calibration::MinMax || !clips
                ? ""
                : said(", or use --calibration minmax", ", or add 128 to calibrationOption")),
        "the calibration data"};
  }

  std::optional<Reason> as_mismatch() const {
    const std::optional<Mismatch> mismatch =
        describe_mismatch(graph_, root(), ranges_, grid().scale);
    const auto proof = mismatch ? gain(with_step_for(mismatch->smaller_peak),
                                       "with the step that the smaller needs")
                                : std::nullopt;
    if (!proof) {
      return std::nullopt;
    }
    return Reason{Cause::RangeMismatch, mismatch->numbers, *proof,
                  said("Keep the parts apart or this node in float, or bring them to one size "
                       "before they meet.",
                       "Add this layer to outputFeature16bitNamesList.")};
  }

  const Sensitivity& sensitivity_;
  const Effect& effect_;
  const RangeStatistics& ranges_;
  size_t index_;
  IntegerPlan alone_;
  PlanParams grids_;
  const Graph& graph_;
};

}  // namespace

PlannedQuantizers::PlannedQuantizers(IntegerPlan plan) : plan_(std::move(plan)) {
  plan_.forget_bias_errors();
  const Graph& graph = plan_.graph();
  for (size_t i = 0; i < plan_.weights.size(); ++i) {
    const Node& node = graph.node(plan_.layout().layers[i].node);
    if (plan_.weights[i].bits != kFloatBits) {
      quantizers_.push_back({true, node.name, node.op->type(), graph.value(node.inputs[1]).name,
                             plan_.weights[i].bits});
      indices_.push_back(i);
    }
  }
  for (size_t i = 0; i < plan_.tensors.size(); ++i) {
    if (plan_.tensors[i].bits != kFloatBits) {
      quantizers_.push_back(
          quantizer_of(graph, plan_.layout().tensors[i].root, plan_.tensors[i].bits));
      indices_.push_back(i);
    }
  }
}

IntegerPlan PlannedQuantizers::plan_with_only(const QuantizerSet& active) const {
  IntegerPlan plan = plan_;
  for (size_t i = 0; i < quantizers_.size(); ++i) {
    bool& is_skipped = quantizers_[i].is_weights ? plan.weights[indices_[i]].is_skipped
                                                 : plan.tensors[indices_[i]].is_skipped;
    is_skipped = !active.contains(i);
  }
  return plan;
}

Graph PlannedQuantizers::with_only(const QuantizerSet& active) const {
  return lower(plan_with_only(active));
}

Reason find_reason(const PlannedQuantizers& quantizers, const Sensitivity& sensitivity,
                   const Effect& effect, const RangeStatistics& ranges) {
  const Examiner examiner(quantizers, sensitivity, effect, ranges);
  return effect.quantizer.is_weights ? examiner.of_weights() : examiner.of_tensor();
}

}  // namespace plumb
