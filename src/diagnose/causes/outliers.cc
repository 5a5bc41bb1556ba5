// A few values, or one sample, set a tensor's scale.

#include <fmt/core.h>

#include <algorithm>

#include "diagnose/causes/cause_rule.h"
#include "quantize/calibration.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr double kBulkShare = 0.99;

std::optional<Reason> confirm_outliers(const Suspect& suspect) {
  const TensorStatistics& statistics = suspect.statistics;
  // If the range is far wider than these samples' values, no outlier among them has set it.
  if (suspect.quantizer.is_weights || suspect.reach() >= kGrossFactor * statistics.range.peak()) {
    return std::nullopt;
  }
  const double reach = std::min(suspect.reach(), statistics.range.peak());
  const double others = statistics.peaks.second;
  const bool is_one_sample = others > 0 && reach >= suspect.gross_factor() * others;
  const double rest = is_one_sample ? others : magnitude_quantile(statistics.histogram, kBulkShare);
  const auto proof = rest > 0 && reach >= suspect.gross_factor() * rest
                         ? suspect.confirm_finer_steps(rest, "with steps fine enough for the rest")
                         : std::nullopt;
  if (!proof) {
    return std::nullopt;
  }
  const std::string where =
      is_one_sample
          ? fmt::format("on {}, while no other sample passes {}", statistics.peaks.origin,
                        readable(rest))
          : fmt::format("in a few places, while 99% of its values are within {}", readable(rest));
  return Reason{.numbers = fmt::format(
                    "'{}' reaches {} {}. That sets its step to {}.", suspect.quantizer.tensor,
                    readable(statistics.range.extreme()), where, readable(suspect.step())),
                .experiment = *proof,
                .remedy = fmt::format(
                    "{} {}.",
                    is_one_sample ? "Take that sample out of the calibration data, or"
                                  : "If the large values matter, give this tensor 16 bits; if not,",
                    suspect.advice.clip),
                .origin = is_one_sample ? statistics.peaks.origin : ""};
}

}  // namespace

const CauseRule kOutliersRule = {.cause = Cause::Outliers, .confirm_in_integers = confirm_outliers};

}  // namespace plumb
