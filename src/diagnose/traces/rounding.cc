#include "diagnose/traces/rounding.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "graph/rewrite.h"
#include "measure/figures.h"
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

Finding describe_coarse_step(const Node& node, const LocalError& error, const ErrorParts& parts) {
  const double levels = std::round((parts.most - parts.least) / parts.step) + 1;
  const std::string fact =
      fmt::format("Its step of {} is coarse for values of about {}, and rounding leaves it at {}.",
                  readable(parts.step), readable(range_of(error.expected).root_mean_square()),
                  describe_db(parts.rounding_db));
  if (levels < kFewLevels) {
    return {.cause = Cause::Calibration,
            .message = fmt::format("{} Only {} levels are used.", fact, levels),
            .remedy =
                "Its range is far too wide. Check the calibration samples and their preparation."};
  }
  return {.cause = node.op->is("Concat") ? Cause::RangeMismatch : Cause::Outliers,
          .message = fmt::format("{} Values as large as {} set the scale.", fact,
                                 readable(std::max(parts.most, -parts.least))),
          .remedy = "Give this layer 16 bits, or calibrate with a histogram."};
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
  std::vector<float> rounded(expected.size());
  std::vector<float> forgiven(expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    const double wanted = expected[i];
    const bool is_cut = may_clip && ((recorded[i] == parts.most && wanted > parts.most + step) ||
                                     (recorded[i] == parts.least && wanted < parts.least - step));
    clipped[i] = is_cut ? recorded[i] : expected[i];
    parts.clipped_share += is_cut ? 1 / static_cast<double>(expected.size()) : 0;
    rounded[i] = static_cast<float>(std::nearbyint(wanted / step) * step);
    // Some devices truncate.
    const double gap = recorded[i] - clipped[i];
    forgiven[i] = static_cast<float>(wanted + gap - std::clamp(gap, -step, step));
  }
  parts.clipping_db = db_between(expected, clipped);
  parts.rounding_db = db_between(expected, rounded);
  parts.rest_db = db_between(expected, forgiven);
  return parts;
}

Graph round_weights(const Graph& graph, int bits) {
  Rewrite rewrite(graph);
  for (const Node& node : graph.nodes()) {
    if (graph.weights(node).dtype() != DType::Float32) {
      continue;
    }
    Tensor weights = graph.weights(node).clone();
    const double step = std::ldexp(range_of(weights).peak(), 1 - bits);
    for (float& weight : weights.mutable_values<float>()) {
      weight = step > 0 ? static_cast<float>(std::nearbyint(weight / step) * step) : weight;
    }
    rewrite.set_constant(node.inputs[LayerTraits::kWeights], std::move(weights));
  }
  return std::move(rewrite).finish();
}

Finding describe_rounding(const Node& node, const LocalError& error, const ErrorParts& parts) {
  Finding finding;
  if (parts.clipping_db < std::min(parts.rounding_db, parts.rest_db)) {
    finding = describe_clipping(error, parts);
  } else if (parts.rounding_db < parts.rest_db) {
    finding = describe_coarse_step(node, error, parts);
  } else if (parts.weights_db < std::min(kPoorWeightsDb, error.db + kCruderWeightsDb)) {
    finding = {
        .cause = Cause::ChannelRange,
        .message = fmt::format("On its own inputs it is at {}. Its weights explain that: "
                               "rounded on one scale, they leave it at {}.",
                               describe_db(error.db), describe_db(parts.weights_db)),
        .remedy =
            "Use a weight scale for each channel or 16-bit weights here, or let <<plumb fix>> with "
            "<<precision int8>> and <<weight-scales per-tensor>> equalize the channels."};
  } else {
    finding = {
        .message = fmt::format("From the recorded tensors before it, it is at {}. They do not show "
                               "whether that is rounding or a fault.",
                               describe_db(error.db)),
        .remedy = "Record the tensors in between as well, or run these layers with more bits."};
  }
  finding.node = node.name;
  finding.detail = fmt::format("{}, {}", node.op->type(), to_string(error.expected.shape()));
  finding.nodes = {node.name};
  return finding;
}

}  // namespace plumb::traces
