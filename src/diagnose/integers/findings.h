#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compare/finding.h"
#include "compare/range_statistics.h"
#include "diagnose/integers/sensitivity.h"
#include "quantize/statistics.h"

namespace plumb {

/// A cause counts as confirmed if removing it from a rounding gains this much at the outputs.
inline constexpr double kConfirmingGainDb = 6;

/// Ranges that differ by less than this are ordinary.
inline constexpr double kGrossFactor = 8;

/// Data that goes this far past its calibration is being clipped in earnest.
inline constexpr double kClippingFactor = 1.25;

/// Why one rounding does so much harm.
struct Reason {
  Cause cause = Cause::PrecisionLoss;
  std::string numbers;
  std::string experiment;  ///< Such as "with a scale for each channel, at 38.2 dB". May be empty.
  std::string remedy;

  /// The data at fault, if it is data. Roundings that it harms are one finding, at the first.
  std::string origin;
};

/// One finding for each rounding that alone fails the outputs, unless it only carries on what an
/// earlier tensor of `graph` began, and one for all that do harm only together.
std::vector<Finding> explain_quantizers(const Graph& graph, const Sensitivity& sensitivity,
                                        double goal_db, const Samples& samples,
                                        const std::function<Reason(const Effect&)>& reason_for);

/// "The peaks of its 16 output channels run from 0.3 to 412, ...", if they differ grossly.
std::optional<std::string> describe_uneven_channels(std::vector<float> peaks, double step);

/// "with a scale for each channel, at 38.2 dB".
std::string describe_experiment(std::string_view change, double db);

struct Outliers {
  std::string numbers;
  double rest = 0;     ///< The size of the values that are not among them.
  std::string sample;  ///< If they all lie in one.
};

/// If one sample or a few values take a tensor's grid, which reaches that far, grossly beyond the
/// rest, how they do.
std::optional<Outliers> describe_outliers(const std::string& tensor,
                                          const TensorStatistics& statistics, double reach,
                                          double step);

struct Mismatch {
  std::string numbers;
  double smaller_peak = 0;
};

/// If `id` is the result of a Concat or Add whose inputs differ grossly in size, how they do.
std::optional<Mismatch> describe_mismatch(const Graph& graph, ValueId id,
                                          const RangeStatistics& ranges, double step);

}  // namespace plumb
