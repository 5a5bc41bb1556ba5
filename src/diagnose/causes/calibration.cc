// A tensor's range does not fit the data: it clips, or leaves most levels unused.

#include <fmt/core.h>

#include <algorithm>

#include "diagnose/causes/cause_rule.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Data counts as clipped if it exceeds the calibrated range by this share of the range's peak.
constexpr double kClippedShare = 0.25;

std::optional<Reason> confirm_calibration(const Suspect& suspect) {
  const QuantParams& params = suspect.params;
  const Interval seen{static_cast<float>(std::min(suspect.seen.min(), 0.0)),
                      static_cast<float>(std::max(suspect.seen.max(), 0.0))};
  const bool clips = std::max(seen.high - params.high(), params.low() - seen.low) >
                     kClippedShare * suspect.reach();
  if (suspect.quantizer.is_weights ||
      (!clips && suspect.reach() < suspect.gross_factor() * suspect.seen.peak())) {
    return std::nullopt;
  }
  const auto proof = suspect.confirm({.extent = seen}, "with a range that fits this data");
  if (!proof) {
    return std::nullopt;
  }
  const std::string& stop_clipping = suspect.advice.stop_clipping;
  return Reason{
      .numbers =
          fmt::format("'{}' was calibrated for {} to {}, but here it spans {} to {}, so {}.",
                      suspect.quantizer.tensor, readable(params.low()), readable(params.high()),
                      readable(suspect.seen.min()), readable(suspect.seen.max()),
                      clips ? "it is clipped" : "it uses few of its levels"),
      .experiment = *proof,
      .remedy = fmt::format("Calibrate on data like this, prepared in the same way{}.",
                            clips && !stop_clipping.empty() ? ", or " + stop_clipping : ""),
      .origin = "the calibration data"};
}

}  // namespace

const CauseRule kCalibrationRule = {.cause = Cause::Calibration,
                                    .confirm_in_integers = confirm_calibration};

}  // namespace plumb
