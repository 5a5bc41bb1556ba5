#pragma once

#include <cmath>
#include <vector>

#include "buffers/landmarks.h"

namespace plumb::buffers {

/// actual = expected * gain + offset.
struct Line {
  double gain = 1;
  double offset = 0;

  double apply(double expected) const { return expected * gain + offset; }
  double undo(double actual) const { return (actual - offset) / gain; }
  bool operator==(const Line&) const = default;
};

/// The error allowed for rounding and saturation when a value is stored.
struct Slack {
  double floor = 0;     ///< Absolute tolerance, in the expected values' units.
  double relative = 0;  ///< Tolerance as a share of the stored value.
  double step = 0;      ///< 1 if the stored values are integers that span enough levels, else 0.
  double least = -HUGE_VAL;  ///< Where an integer type saturates.
  double most = HUGE_VAL;

  bool saturates(const Point& point, const Line& line) const;
  bool allows(const Point& point, const Line& line) const;
};

/// The best linear maps from the expected values to the actual ones, and how well they fit.
struct Scaling {
  std::vector<Line> lines = {Line()};  ///< One for all planes, or one for each.
  Slack slack;
  double cost = 0;  ///< A penalty for complexity: about 1 for each mistake assumed.

  bool is_exact = false;  ///< Nearly all remaining error is within `slack`.

  /// The mean, over restored values, of log2(distance to an unrelated expected value of the same
  /// plane / distance to its own). About 0 for unrelated data.
  double agreement = 0;

  /// The total bits that agree, less those that the fitted parameters would match for any data.
  double evidence = 0;

  const Line& line(size_t plane) const { return lines[lines.size() == 1 ? 0 : plane]; }
  bool is_identity() const { return lines.size() == 1 && lines.front() == Line(); }
};

/// How much `agreement` must improve to justify assuming one more mistake.
inline constexpr double kBitsPerMistake = 0.75;

/// The simplest scaling that fits the points, in round numbers where those fit as well. Outliers do
/// not affect it, as long as they are the minority.
Scaling fit_scaling(const Planes& planes, DType stored, DType expected);

}  // namespace plumb::buffers
