// One scale spans a layer's channels, whose weights are of very different size.

#include <fmt/core.h>

#include <algorithm>

#include "diagnose/causes/cause_rule.h"
#include "support/text.h"

namespace plumb {
namespace {

std::optional<Reason> confirm_channel_range(const Suspect& suspect) {
  std::vector<float> peaks = suspect.channel_peaks;
  std::erase(peaks, 0.0F);
  std::sort(peaks.begin(), peaks.end());
  if (peaks.empty() || peaks.back() < suspect.gross_factor() * peaks.front()) {
    return std::nullopt;
  }
  const auto proof =
      suspect.confirm({.scales = Granularity::Channel}, "with a scale for each channel");
  if (!proof) {
    return std::nullopt;
  }
  return Reason{
      .numbers = fmt::format("Its channels' largest weights run from {} to {}, with a median of "
                             "{}, but share one scale, whose step is {}.",
                             readable(peaks.front()), readable(peaks.back()),
                             readable(peaks[peaks.size() / 2]), readable(suspect.step())),
      .experiment = *proof,
      .remedy =
          suspect.is_depthwise ? suspect.advice.split_depthwise_scale : suspect.advice.split_scale};
}

}  // namespace

const CauseRule kChannelRangeRule = {.cause = Cause::ChannelRange,
                                     .confirm_in_integers = confirm_channel_range};

}  // namespace plumb
