#include "diagnose/traces/rounding.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "diagnose/causes/cause_rule.h"
#include "graph/rewrite.h"
#include "measure/channels.h"
#include "measure/figures.h"
#include "quantize/plan.h"
#include "support/text.h"

namespace plumb::traces {
namespace {

/// A recording with fewer levels than this is broken, and not clipped.
constexpr double kFewestClippedLevels = 15;
constexpr double kFewLevels = 48;
constexpr double kPoorWeightsDb = 30;

using Floats = std::span<const float>;

Finding describe_clipping(const LocalError& error, const ErrorParts& parts) {
  const Range wanted = range_of(error.expected);
  return {.cause = Cause::Calibration,
          .message =
              fmt::format("The device clips it to the range {} to {}, but it runs from {} to {}. "
                          "{}% of the values are cut off, which leaves it at {}.",
                          readable(parts.least), readable(parts.most), readable(wanted.min()),
                          readable(wanted.max()), readable(100 * parts.clipped_share),
                          describe_db(parts.clipping_db)),
          .remedy = "Calibrate on more samples like this one, prepared as they are on the device."};
}

float rounded(double value, double step) {
  return static_cast<float>(step > 0 ? std::nearbyint(value / step) * step : value);
}

/// plumb's own flags cannot change how a device quantizes.
QuantizerAdvice device_advice() {
  const std::string split_scale =
      "Use a weight scale for each channel or 16-bit weights here, or let <<plumb fix>> with "
      "<<precision int8>> and <<weight-scales per-tensor>> equalize the channels.";
  return {.split_scale = split_scale,
          .split_depthwise_scale = split_scale,
          .clip = "calibrate with a histogram",
          .stop_clipping = ""};
}

/// Asks the cause rules. `values_with` gives the tensor as an edit of the quantizer makes it. Their
/// experiments are scored at the outputs or, if those cannot be scored, at the tensor itself.
Finding apply_rules(Suspect suspect, const RoundedTensor& tensor, const LocalError& error,
                    const std::string& fact,
                    const std::function<Tensor(const QuantizerEdit&)>& values_with) {
  const auto own_db = [&](const Tensor& values) {
    return db_between(error.expected.values<float>(), values.values<float>());
  };
  const Tensor unedited = values_with({});
  const std::optional<double> outputs_db = tensor.outputs_db(unedited);
  suspect.db = outputs_db.value_or(own_db(unedited));
  suspect.advice = device_advice();
  suspect.experiment = [&](const QuantizerEdit& edit) {
    const Tensor values = values_with(edit);
    if (!values || values.shape() != error.expected.shape()) {
      return kBrokenDb;
    }
    return outputs_db ? tensor.outputs_db(values).value_or(kBrokenDb) : own_db(values);
  };
  const Reason reason = find_reason(suspect);
  Finding finding{
      .cause = reason.cause, .message = fact + " " + reason.numbers, .remedy = reason.remedy};
  if (!reason.experiment.empty()) {
    finding.message += fmt::format("\nConfirmed: rounding only this in plumb leaves {} at {}; {}.",
                                   outputs_db ? "the outputs" : "its values",
                                   describe_db(suspect.db), reason.experiment);
  }
  return finding;
}

Finding explain_step(const RoundedTensor& tensor, const LocalError& error,
                     const ErrorParts& parts) {
  const Range range = range_of(error.expected);
  const std::string fact = fmt::format(
      "Its step of {} is coarse for values of about {}, and rounding leaves it at {}.",
      readable(parts.step), readable(range.root_mean_square()), describe_db(parts.rounding_db));
  // A dump does not show the device's range, which the rule for calibration needs, but only how
  // many of its levels are in use.
  if (const double levels = std::round((parts.most - parts.least) / parts.step) + 1;
      levels < kFewLevels) {
    return {.cause = Cause::Calibration,
            .message = fmt::format("{} Only {} levels are used.", fact, levels),
            .remedy =
                "Its range is far too wide. Check the calibration samples and their preparation."};
  }
  Suspect suspect{.quantizer = tensor.quantizer,
                  .params = {.scale = static_cast<float>(parts.step),
                             .least = static_cast<int>(std::lround(parts.least / parts.step)),
                             .most = static_cast<int>(std::lround(parts.most / parts.step))},
                  .statistics = {.range = range},
                  .seen = range,
                  .parts = tensor.joined};
  suspect.statistics.histogram.add(error.expected.values<float>());
  return apply_rules(std::move(suspect), tensor, error, fact, [&](const QuantizerEdit& edit) {
    const int bits = edit.bits.value_or(tensor.quantizer.bits);
    const double step =
        bits > NumberFormat::kMostBits ? 0 : std::ldexp(parts.step, tensor.quantizer.bits - bits);
    Tensor values = error.expected.clone();
    for (float& value : values.mutable_values<float>()) {
      value = rounded(value, step);
    }
    return values;
  });
}

/// How many times the largest of a layer's channels exceeds the smallest that is not zero.
double channel_spread(const RoundedTensor::Layer& layer) {
  Range peaks;
  peaks.add(layer.weight_peaks);
  return peaks.peak() / peaks.smallest();
}

Finding explain_weights(const RoundedTensor& tensor, const RoundedTensor::Layer& layer,
                        const LocalError& error, const ErrorParts& parts) {
  const int most = 1 << (tensor.weight_bits - 1);
  const float peak = *std::max_element(layer.weight_peaks.begin(), layer.weight_peaks.end());
  const Suspect suspect{
      .quantizer = {.is_weights = true, .bits = tensor.weight_bits},
      .params = {.scale = peak / static_cast<float>(most), .least = -most, .most = most},
      .channel_peaks = layer.weight_peaks};
  const std::string fact = fmt::format(
      "On its own inputs it is at {}. Its weights explain that: rounded on one scale, they leave "
      "it at {}.",
      describe_db(error.db), describe_db(parts.weights_db));
  return apply_rules(suspect, tensor, error, fact, [&](const QuantizerEdit& edit) {
    return tensor.with_rounded_weights(edit.scales.value_or(Granularity::Tensor));
  });
}

size_t weight_axis(const Graph& graph, const Node& node) {
  return resolve_axis(node.op->traits().layer.value().weight_channel_axis,
                      graph.weights(node).rank());
}

}  // namespace

ErrorParts take_apart(const LocalError& error, double step, const Tensor& with_rounded_weights) {
  ErrorParts parts{.step = step, .rest_db = error.db};
  if (error.flaw != Flaw::None || error.expected.dtype() != DType::Float32) {
    return parts;
  }
  const Floats expected = error.expected.values<float>();
  const Floats recorded = error.recorded.values<float>();
  if (with_rounded_weights && with_rounded_weights.shape() == error.expected.shape()) {
    parts.weights_db = db_between(expected, with_rounded_weights.values<float>());
  }
  if (step == 0) {
    return parts;
  }
  const Range range = range_of(error.recorded);
  parts.least = range.min();
  parts.most = range.max();
  const bool may_clip = parts.most - parts.least >= kFewestClippedLevels * step;
  std::vector<float> clipped(expected.size());
  std::vector<float> on_steps(expected.size());
  std::vector<float> forgiven(expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    const double wanted = expected[i];
    const bool is_cut = may_clip && ((recorded[i] == parts.most && wanted > parts.most + step) ||
                                     (recorded[i] == parts.least && wanted < parts.least - step));
    clipped[i] = is_cut ? recorded[i] : expected[i];
    parts.clipped_share += is_cut ? 1 / static_cast<double>(expected.size()) : 0;
    on_steps[i] = rounded(wanted, step);
    // Some devices truncate.
    const double gap = recorded[i] - clipped[i];
    forgiven[i] = static_cast<float>(wanted + gap - std::clamp(gap, -step, step));
  }
  parts.clipping_db = db_between(expected, clipped);
  parts.rounding_db = db_between(expected, on_steps);
  parts.rest_db = db_between(expected, forgiven);
  return parts;
}

std::vector<float> weight_peaks(const Graph& graph, const Node& node) {
  const Tensor& weights = graph.weights(node);
  const bool has_weights = weights.dtype() == DType::Float32 && weights.size() > 0;
  return has_weights ? peaks_along(weights, weight_axis(graph, node)) : std::vector<float>();
}

Graph round_weights(const Graph& graph, int bits, Granularity scales) {
  Rewrite rewrite(graph);
  for (const Node& node : graph.nodes()) {
    std::vector<float> peaks = weight_peaks(graph, node);
    if (peaks.empty()) {
      continue;
    }
    Tensor weights = graph.weights(node).clone();
    if (scales == Granularity::Tensor) {
      std::fill(peaks.begin(), peaks.end(), static_cast<float>(range_of(weights).peak()));
    }
    const Shape& shape = weights.shape();
    const auto inner = static_cast<size_t>(element_count(
        Shape(shape.begin() + static_cast<ptrdiff_t>(weight_axis(graph, node)) + 1, shape.end())));
    const std::span<float> values = weights.mutable_values<float>();
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = rounded(values[i], std::ldexp(peaks[i / inner % peaks.size()], 1 - bits));
    }
    rewrite.set_constant(node.inputs[LayerTraits::kWeights], std::move(weights));
  }
  return std::move(rewrite).finish();
}

Finding explain_rounding(const RoundedTensor& tensor, const LocalError& error,
                         const ErrorParts& parts) {
  const auto layer = std::max_element(
      tensor.layers.begin(), tensor.layers.end(),
      [](const auto& a, const auto& b) { return channel_spread(a) < channel_spread(b); });
  const bool has_weights = layer != tensor.layers.end() && !layer->weight_peaks.empty();
  Quantizer blamed = tensor.quantizer;
  Finding finding;
  if (parts.clipping_db < std::min(parts.rounding_db, parts.rest_db)) {
    finding = describe_clipping(error, parts);
  } else if (parts.rounding_db < parts.rest_db) {
    finding = explain_step(tensor, error, parts);
  } else if (has_weights &&
             parts.weights_db < std::min(kPoorWeightsDb, error.db + kCruderWeightsDb)) {
    finding = explain_weights(tensor, *layer, error, parts);
    blamed = {.node = layer->node->name, .op = layer->node->op->type()};
  } else {
    finding = {
        .message = fmt::format("From the recorded tensors before it, it is at {}. They do not show "
                               "whether that is rounding or a fault.",
                               describe_db(error.db)),
        .remedy = "Record the tensors in between as well, or run these layers with more bits."};
  }
  finding.node = blamed.node;
  finding.detail = fmt::format("{}, {}", blamed.op, to_string(error.expected.shape()));
  finding.nodes = {blamed.node};
  return finding;
}

}  // namespace plumb::traces
