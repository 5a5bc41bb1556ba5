#include "quantize/causes/planned.h"

#include <fmt/core.h>

#include <cmath>

#include "quantize/lower.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr double kBulkShare = 0.99;

class Examiner {
 public:
  Examiner(const PlannedRoundings& roundings, const Sensitivity& sensitivity, const Effect& effect,
           const Survey& ranges)
      : sensitivity_(sensitivity),
        effect_(effect),
        ranges_(ranges),
        index_(roundings.index_of(effect.position)),
        alone_(roundings.plan_with_only({effect.position})),
        graph_(alone_.graph()) {}

  Reason of_weights() const {
    const std::vector<IntegerGrid> grids = grids_of(alone_).weights[index_];
    const std::vector<float>& peaks = alone_.source->weight_peaks[index_];
    const std::optional<std::string> uneven = describe_uneven_channels(peaks, grids.front().scale);
    IntegerPlan by_channel = alone_;
    by_channel.weights[index_].per_channel = true;
    if (uneven && grids.size() == 1 &&
        graph_.node(alone_.layout().layers[index_].node).op->type() != "ConvTranspose") {
      if (auto proof = gain(by_channel, "with a scale for each channel")) {
        return {Cause::ChannelRange, *uneven, *proof,
                "Use --weight-scales per-channel; if the device cannot, let tuning equalize the "
                "layer, or give it 16 bits."};
      }
    }
    return {
        Cause::PrecisionLoss,
        fmt::format("Its weights reach {}, and {} bits are too coarse for them.",
                    readable(*std::max_element(peaks.begin(), peaks.end())), effect_.rounding.bits),
        "", "Give this layer 16 bits, or keep it in float."};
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
                        effect_.rounding.tensor, readable(grid().low()), readable(grid().high()),
                        readable(grid().scale)),
            "", "Give this tensor 16 bits, or keep it in float."};
  }

 private:
  IntegerGrid grid() const {
    return activation_grid(alone_.tensors[index_].extent, alone_.tensors[index_].bits,
                           alone_.scheme);
  }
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

  /// The same extent, with the step that values up to `size` would get if they were alone.
  IntegerPlan with_step_for(double size) const {
    IntegerPlan finer = alone_;
    int& bits = finer.tensors[index_].bits;
    bits = std::min(kMostBits, bits + static_cast<int>(std::ceil(std::log2(reach() / size))));
    bits = bits == alone_.tensors[index_].bits ? kFloatBits : bits;
    return finer;
  }

  std::optional<Reason> as_outliers() const {
    const double bulk = magnitude_quantile(calibrated().histogram, kBulkShare);
    const double others = calibrated().peaks.second;
    const bool is_one_sample = others > 0 && reach() >= kGrossFactor * others;
    const double size = is_one_sample ? others : bulk;
    const auto proof = size > 0 && reach() >= kGrossFactor * size
                           ? gain(with_step_for(size), "with the step that the rest need")
                           : std::nullopt;
    if (!proof) {
      return std::nullopt;
    }
    const std::string rest =
        is_one_sample
            ? fmt::format("on calibration sample {}, while no other passes {}",
                          calibrated().peaks.sample + 1, readable(others))
            : fmt::format("in a few places, while 99% of its values are within {}", readable(bulk));
    return Reason{
        Cause::Outliers,
        fmt::format("'{}' reaches {} {}. That sets its step to {}.", effect_.rounding.tensor,
                    readable(calibrated().range.extreme()), rest, readable(grid().scale)),
        *proof,
        is_one_sample
            ? "Take that sample out of the calibration data, or use --calibration percentile."
            : "Try --calibration percentile or mse; if the large values matter, give this tensor "
              "16 bits."};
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
                    effect_.rounding.tensor, readable(grid().low()), readable(grid().high()),
                    readable(seen.min()), readable(seen.max()),
                    clips ? "it is clipped" : "it uses few of its levels"),
        *proof,
        "Calibrate on data like this, prepared in the same way, or with --calibration minmax."};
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
    return Reason{
        Cause::RangeMismatch, mismatch->numbers, *proof,
        "Keep the parts apart or this node in float, or bring them to one size before they meet."};
  }

  const Sensitivity& sensitivity_;
  const Effect& effect_;
  const Survey& ranges_;
  size_t index_;
  IntegerPlan alone_;
  const Graph& graph_;
};

}  // namespace

PlannedRoundings::PlannedRoundings(IntegerPlan plan) : plan_(std::move(plan)) {
  plan_.forget_bias_errors();
  const Graph& graph = plan_.graph();
  for (size_t i = 0; i < plan_.weights.size(); ++i) {
    const Node& node = graph.node(plan_.layout().layers[i].node);
    if (plan_.weights[i].bits != kFloatBits) {
      roundings_.push_back({true, node.name, node.op->type(), graph.value(node.inputs[1]).name,
                            plan_.weights[i].bits});
      indices_.push_back(i);
    }
  }
  for (size_t i = 0; i < plan_.tensors.size(); ++i) {
    if (plan_.tensors[i].bits != kFloatBits) {
      roundings_.push_back(
          rounding_of(graph, plan_.layout().tensors[i].root, plan_.tensors[i].bits));
      indices_.push_back(i);
    }
  }
}

IntegerPlan PlannedRoundings::plan_with_only(const RoundingSet& active) const {
  IntegerPlan plan = plan_;
  for (size_t i = 0; i < roundings_.size(); ++i) {
    if (!active.contains(i)) {
      (roundings_[i].is_weights ? plan.weights[indices_[i]].bits : plan.tensors[indices_[i]].bits) =
          kFloatBits;
    }
  }
  return plan;
}

Graph PlannedRoundings::with_only(const RoundingSet& active) const {
  return lower(plan_with_only(active));
}

Reason find_reason(const PlannedRoundings& roundings, const Sensitivity& sensitivity,
                   const Effect& effect, const Survey& ranges) {
  const Examiner examiner(roundings, sensitivity, effect, ranges);
  return effect.rounding.is_weights ? examiner.of_weights() : examiner.of_tensor();
}

}  // namespace plumb
