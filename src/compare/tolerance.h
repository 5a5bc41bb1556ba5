#pragma once

#include <optional>

#include "candidates/judging.h"
#include "measure/discrepancy.h"
#include "precision/number_format.h"

namespace plumb {

/// Where some samples are kept from a search or a calibration, it is every fourth.
constexpr bool is_held_out(size_t sample) {
  return sample % 4 == 3;
}

/// With fewer samples, a quarter would be too few to judge a calibration.
inline constexpr size_t kSamplesToHoldOutOfCalibration = 32;

/// Shares of the reference's answers. Under the first a model fails, and from the second it passes.
/// In between, the ratio of signal to error decides.
inline constexpr double kLeastAgreement = 0.85;
inline constexpr double kSureAgreement = 0.97;

/// The pass mark, the sample to which it applies, and how far the answers overrule it.
struct Tolerance {
  /// In floats the worst sample counts. In integers some samples always fare worse than the rest,
  /// so the median does. Without `min_sqnr_db`, the mark is the format's own. A mark of the user's
  /// holds whatever the answers, and one under the format's also accepts their loss.
  static Tolerance of(const NumberFormat& format, std::optional<double> min_sqnr_db = {},
                      bool holds_out = false);

  /// With the user's own limit or judge. Answers to made-up inputs mean nothing, and are not
  /// counted. A `min_agreement` is one limit in place of both, and neither it nor the user's own
  /// judge excuses any change as chance.
  Tolerance for_data(const Judging& judging, bool is_random) const;

  double pass_mark_db = 0;
  bool is_median = false;
  double ruin_db = kBrokenDb;  ///< Half the mark, if quantized. One sample below it fails.
  bool holds_out = false;      ///< The samples that were held out of calibration are the judges.

  bool counts_answers = false;
  bool is_for_score = false;  ///< Figures that only a report shows need not be measured.
  bool is_mark_given = false;
  double least_agreement = 0;
  std::optional<double> sure_agreement;  ///< Absent if the pass mark holds in any case.
  bool excuses_chance = true;            ///< Near ties, and a single changed answer, fail nothing.

  /// The mean divergence that decides an output of classes, in place of its ratio.
  std::optional<double> max_divergence;
};

/// The pass mark that applies unless the user gives one: 60 dB for float32, 30 dB for a format with
/// more than 8 significant bits, such as float16 or int12, and 15 dB for the rest. Every 20 dB is
/// one more correct decimal digit.
double default_pass_mark(const NumberFormat& format);

}  // namespace plumb
