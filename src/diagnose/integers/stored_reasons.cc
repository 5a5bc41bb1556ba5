#include <fmt/core.h>

#include <cmath>

#include "diagnose/integers/stored.h"
#include "quantize/plan.h"
#include "support/text.h"

namespace plumb {
namespace {

Tensor rounded_by_channel(const Tensor& weights, size_t axis, int bits) {
  const std::vector<float> peaks = peaks_along(weights, axis);
  const auto run = static_cast<size_t>(strides_of(weights.shape())[axis]);
  Tensor rounded = weights.clone();
  size_t position = 0;
  for (float& weight : rounded.mutable_values<float>()) {
    const float step = weight_params(peaks[position++ / run % peaks.size()], bits, {}).scale;
    weight = step * std::rint(weight / step);
  }
  return rounded;
}

class StoredExaminer {
 public:
  StoredExaminer(const StoredQuantizers& quantizers, const Sensitivity& sensitivity,
                 const Effect& effect, const RangeStatistics& ranges, Workspace& workspace)
      : quantizers_(quantizers),
        sensitivity_(sensitivity),
        effect_(effect),
        ranges_(ranges),
        workspace_(workspace),
        graph_(quantizers.graph()),
        place_(quantizers.place(effect.position)) {}

  Reason of_weights() const {
    const auto uneven =
        describe_uneven_channels(peaks_along(place_.weights, place_.axis), place_.grid.scale);
    if (uneven && place_.grid.scale > 0) {
      const Tensor by_channel =
          rounded_by_channel(place_.weights, place_.axis, effect_.quantizer.bits);
      if (const auto proof = gain({.weights = by_channel}, "with a scale for each channel")) {
        return {Cause::ChannelRange, *uneven, *proof,
                "Quantize the float model again, with a scale for each channel."};
      }
    }
    return {Cause::PrecisionLoss,
            fmt::format("{} bits are too coarse for its weights.", effect_.quantizer.bits), "",
            "Quantize the float model again, with this layer in 16 bits or float."};
  }

  Reason of_tensor() const {
    // A range that these samples do not fill was not set by any outlier of theirs.
    for (const auto test : {&StoredExaminer::as_calibration, &StoredExaminer::as_outliers,
                            &StoredExaminer::as_mismatch}) {
      if (std::optional<Reason> reason = (this->*test)()) {
        return *reason;
      }
    }
    return {
        Cause::PrecisionLoss, describe_params() + ": too coarse for what follows.", "",
        "Quantize the float model again, with this tensor in 16 bits or float; `plumb fix` does."};
  }

 private:
  ValueId tensor() const { return graph_.node(place_.node).inputs.front(); }

  std::string describe_params() const {
    return fmt::format("'{}' is stored as spanning {} to {}, in steps of {}",
                       effect_.quantizer.tensor, readable(place_.grid.low()),
                       readable(place_.grid.high()), readable(place_.grid.scale));
  }

  std::optional<std::string> gain(StoredQuantizers::Substitute substitute,
                                  std::string_view change) const {
    substitute.position = effect_.position;
    const double db = sensitivity_.score(quantizers_.with(substitute)).db;
    if (db < effect_.score.db + kConfirmingGainDb) {
      return std::nullopt;
    }
    return describe_experiment(change, db);
  }

  /// The same span, in 16 bits.
  std::optional<std::string> gain_from_finer_steps() const {
    const QuantParams finer =
        activation_params({place_.grid.low(), place_.grid.high()}, kMostBits, {});
    return gain({.grid = finer}, "with the same range in 16 bits");
  }

  /// Of what the pair's readers get when it only clamps, since it may stand for a ReLU too.
  TensorStatistics statistics() const {
    const Graph unrounded = quantizers_.with_only({});
    const NodeId restorer = graph_.consumers(graph_.node(place_.node).outputs.front()).front();
    const ValueId clamped = graph_.node(restorer).outputs.front();
    Layout layout{.tensors = {{clamped}},
                  .tensor_of = std::vector(unrounded.values().size(), kNone)};
    layout.tensor_of[clamped] = 0;
    return gather_statistics(unrounded, layout, workspace_).front();
  }

  std::optional<Reason> as_calibration() const {
    const Range& range = statistics_.range;
    const Interval seen{static_cast<float>(std::min(range.min(), 0.0)),
                        static_cast<float>(std::max(range.max(), 0.0))};
    const double stored_length = place_.grid.high() - place_.grid.low();
    const double overshoot = std::max(seen.high - place_.grid.high(), place_.grid.low() - seen.low);
    const bool clips = overshoot > (kClippingFactor - 1) * stored_length;
    if (!clips && stored_length < kGrossFactor * (seen.high - seen.low)) {
      return std::nullopt;
    }
    const auto proof = gain({.grid = activation_params(seen, effect_.quantizer.bits, {})},
                            "with a range that fits this data");
    if (!proof) {
      return std::nullopt;
    }
    return Reason{
        Cause::Calibration,
        fmt::format("{}, but here it spans {} to {}, so {}.", describe_params(), readable(seen.low),
                    readable(seen.high), clips ? "it is clipped" : "it uses few of its levels"),
        *proof, "Calibrate the float model again, on data like this, prepared in the same way."};
  }

  std::optional<Reason> as_outliers() const {
    const double reach = std::min<double>(std::max(-place_.grid.low(), place_.grid.high()),
                                          statistics_.range.peak());
    const std::optional<Outliers> outliers =
        describe_outliers(effect_.quantizer.tensor, statistics_, reach, place_.grid.scale);
    const auto proof = outliers ? gain_from_finer_steps() : std::nullopt;
    if (!proof) {
      return std::nullopt;
    }
    return Reason{Cause::Outliers, outliers->numbers, *proof,
                  !outliers->sample.empty()
                      ? "Calibrate the float model again, without that sample."
                      : "Quantize the float model again, with a calibration that clips or, if the "
                        "large values matter, with this tensor in 16 bits.",
                  outliers->sample};
  }

  std::optional<Reason> as_mismatch() const {
    const auto mismatch = describe_mismatch(graph_, tensor(), ranges_, place_.grid.scale);
    const auto proof = mismatch ? gain_from_finer_steps() : std::nullopt;
    if (!proof) {
      return std::nullopt;
    }
    return Reason{
        Cause::RangeMismatch, mismatch->numbers, *proof,
        "Quantize the float model again, with the parts kept apart or this node in float."};
  }

  const StoredQuantizers& quantizers_;
  const Sensitivity& sensitivity_;
  const Effect& effect_;
  const RangeStatistics& ranges_;
  Workspace& workspace_;
  const Graph& graph_;
  const StoredQuantizers::Place& place_;
  TensorStatistics statistics_ = place_.weights ? TensorStatistics() : statistics();
};

}  // namespace

Reason find_reason(const StoredQuantizers& quantizers, const Sensitivity& sensitivity,
                   const Effect& effect, const RangeStatistics& ranges, Workspace& workspace) {
  const StoredExaminer examiner(quantizers, sensitivity, effect, ranges, workspace);
  return effect.quantizer.is_weights ? examiner.of_weights() : examiner.of_tensor();
}

}  // namespace plumb
