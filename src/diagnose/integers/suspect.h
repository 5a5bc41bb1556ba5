#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compare/range_statistics.h"
#include "diagnose/check_result.h"
#include "quantize/quant_params.h"
#include "quantize/statistics.h"

namespace plumb {

/// A cause counts as confirmed if removing it from a quantizer gains this much at the outputs.
inline constexpr double kConfirmingGainDb = 6;

/// Ranges that differ by less than this are ordinary.
inline constexpr double kGrossFactor = 8;

/// What to tell the user to do, in the words of whatever quantizes the model.
struct QuantizerAdvice {
  std::string widen_weights = "Give this layer more bits, or keep it in float.";
  std::string widen_tensor = "Give this tensor 16 bits, or keep it in float.";
  std::string split_scale =
      "Use <<weight-scales per-channel>>; if the device cannot, let tuning equalize the layer, or "
      "give it 16 bits.";
  std::string split_depthwise_scale = split_scale;
  std::string separate =
      "Keep the parts apart or this node in float, or bring them to one size before they meet.";
  // These two are inserted into a sentence; those above are whole sentences.
  std::string clip = "use <<calibration percentile>>";
  std::string stop_clipping = "use <<calibration minmax>>";  ///< Empty if it does not clip.
};

/// An experiment on one quantizer. What is absent stays as it is.
struct QuantizerEdit {
  std::optional<Granularity> scales;
  std::optional<Interval> extent;
  std::optional<int> bits;  ///< More than 16 stands for no rounding at all.
};

/// A quantizer that harms the outputs when enabled alone, with the data that cause rules need.
struct Suspect {
  struct Part {
    std::string name;
    double peak = 0;
  };

  Quantizer quantizer;
  double db = 0;       ///< The outputs' score.
  QuantParams params;  ///< Of weights with many scales, the coarsest.
  QuantizerAdvice advice;

  /// The largest weight of each output channel, if they share one scale but could each have their
  /// own.
  std::vector<float> channel_peaks;
  bool is_depthwise = false;

  TensorStatistics statistics;  ///< Of a tensor: on its calibration data, if that is known.
  Range seen;                   ///< On the samples that are being checked.
  std::vector<Part> parts;      ///< The inputs of the Concat or Add that gives it.

  /// The outputs' score with the edit.
  std::function<double(const QuantizerEdit&)> experiment;

  double reach() const { return std::max(-params.low(), params.high()); }

  /// The distance between the values nearest to zero.
  double step() const;

  /// How much smaller than the range some values must be for the scale to fail them. An 8-bit
  /// float keeps all its bits down to its smallest normal number.
  double gross_factor() const;

  /// "`change`, at 38.2 dB", if the edit gains enough.
  std::optional<std::string> confirm(const QuantizerEdit& edit, std::string_view change) const;

  /// The same, with enough extra bits to give the step size of a range that ends at `size`.
  std::optional<std::string> confirm_finer_steps(double size, std::string_view change) const;
};

/// Why one quantizer does so much harm.
struct Reason {
  Cause cause = Cause::PrecisionLoss;
  std::string numbers;
  std::string experiment;  ///< Such as "with a scale for each channel, at 38.2 dB". May be empty.
  std::string remedy;
  /// The sample or data set at fault, if any. Quantizers with the same origin are reported as one
  /// finding, at the earliest.
  std::string origin;
};

/// "`change`, at 38.2 dB", if `db` is enough of a gain over `before_db` to confirm a cause.
std::optional<std::string> describe_gain(double before_db, double db, std::string_view change);

/// Empty unless `id` is the result of a Concat or an Add.
std::vector<Suspect::Part> parts_of(const Graph& graph, ValueId id, const RangeStatistics& ranges);

}  // namespace plumb
