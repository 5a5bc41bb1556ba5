#pragma once

#include <optional>
#include <string>
#include <vector>

#include <map>
#include "candidates/candidate.h"
#include "candidates/workspace.h"
#include "compare/probes.h"
#include "measure/discrepancy.h"
#include "precision/number_format.h"

namespace plumb {

/// Why a tensor is wrong whatever the pass mark.
enum class Flaw { None, NaN, Infinity, OtherShape, ReferenceNaN };

/// One tensor on one sample.
struct Metric {
  size_t sample = 0;
  std::optional<double> sqnr_db;    ///< Absent if it was not judged; kBrokenDb if it has a flaw.
  std::optional<double> agreement;  ///< For indices, the share that is the same.
  Flaw flaw = Flaw::None;
  bool has_unchecked = false;  ///< The reference is NaN in places, where nothing can be said.
  size_t count = 0;            ///< Of the values that were compared.
  double signal = 0;           ///< The sum of their squares, in the reference.
  bool is_unit_range = false;  ///< They all lie from 0 to 1 there, as scores do.
};

/// Where some samples are kept from a search or a calibration, it is every fourth.
constexpr bool is_held_out(size_t sample) {
  return sample % 4 == 3;
}

/// With fewer samples, a quarter would be too few to judge a calibration.
inline constexpr size_t kSamplesToHoldOutOfCalibration = 32;

/// The pass mark, and the sample to which it applies.
struct Tolerance {
  /// In floats the worst sample counts. In integers some samples always fare worse than the rest,
  /// so the median does. Without `min_sqnr_db`, the mark is the format's own.
  static Tolerance of(const NumberFormat& format, std::optional<double> min_sqnr_db = {},
                      bool holds_out = false);

  double pass_mark_db = 0;
  bool is_median = false;
  double ruin_db = kBrokenDb;  ///< One sample below this fails, whatever the median.
  bool holds_out = false;      ///< The median is taken over the samples held out of calibration.
};

/// One tensor, or one part of it, on all samples.
struct Measurement {
  Probe probe;
  std::string part;  ///< The Concat input that it is limited to, if any.
  std::vector<Metric> metrics;
  Tolerance tolerance;

  /// The metric that counts, by the tolerance. Null if it was never judged.
  const Metric* worst() const;

  /// The median sample's metric, whatever the tolerance. Null if it was never judged.
  const Metric* median() const;

  /// The metrics over which a median is taken, worst first.
  std::vector<const Metric*> uncalibrated() const;

  /// The metrics that have a flaw or are under the tolerance's `ruin_db`, worst first.
  std::vector<const Metric*> ruined() const;

  size_t count_below(double mark_db) const;
  size_t count_judged() const;
  std::optional<double> mean_agreement() const;

  /// "logits", "out (part scores)" or "logits (from which label is selected)".
  std::string label() const;
};

/// The worst metric of a run, and where it is.
struct Score {
  double db = kExactDb;
  size_t sample = 0;
};

struct Verdict {
  Tolerance tolerance;
  std::vector<Measurement> measurements;
  std::map<size_t, std::string> origins;  ///< Of the samples that were to be compared.
  std::optional<RuntimeFailure> failure;  ///< Why there were no results to compare.

  bool passes() const { return score().db >= tolerance.pass_mark_db; }
  SampleIds samples() const;

  /// The verdict on some of its samples, which are sorted.
  Verdict only(const SampleIds& chosen) const;

  /// Null if nothing was judged.
  const Measurement* worst() const;

  /// The worst score, for searches. It is exact if nothing was judged.
  Score score() const;

  /// For reports: the score's ratio, or nothing if nothing was judged.
  std::optional<double> sqnr_db() const;

  /// The samples on which any tensor is ruined.
  size_t count_ruined() const;
};

/// The pass mark that applies unless the user gives one.
double default_pass_mark(const NumberFormat& format);

/// "46.3 dB", "exact" or "not finite".
std::string describe_db(double db);

/// What a metric shows: "NaN", "an infinity", "6.3 dB".
std::string describe(const Metric& metric);

}  // namespace plumb
