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

/// What storing a value may do to it without being a mistake of its own.
struct Slack {
  double floor = 0;     ///< In expected units.
  double relative = 0;  ///< Of the stored value.
  double step = 0;  ///< 1 where whole numbers are stored, and are fine enough to mean something.
  double least = -HUGE_VAL;  ///< Where an integer type saturates.
  double most = HUGE_VAL;

  bool saturates(const Point& point, const Line& line) const;
  bool allows(const Point& point, const Line& line) const;
};

/// The lines that best take the expected values to the actual ones, and how well they do.
struct Scaling {
  std::vector<Line> lines = {Line()};  ///< One for all planes, or one for each.
  Slack slack;
  double cost = 0;  ///< How much it assumes, in mistakes.

  bool is_exact = false;  ///< Storage explains all that remains.

  /// The binary digits by which a restored value is typically closer to its own expected value than
  /// to another of its plane. About 0 for unrelated data.
  double agreement = 0;

  /// The binary digits that agree in all, less those that fitting would get right in any case.
  double evidence = 0;

  const Line& line(size_t plane) const { return lines[lines.size() == 1 ? 0 : plane]; }
  bool is_identity() const { return lines.size() == 1 && lines.front() == Line(); }
};

/// What one more assumed mistake must add to the agreement.
inline constexpr double kBitsPerMistake = 0.75;

/// The simplest scaling that the points call for, in round numbers where those are as good. Values
/// that are wrong for other reasons do not sway it, as long as they are the minority.
Scaling fit_scaling(const Planes& planes, DType stored, DType expected);

}  // namespace plumb::buffers
