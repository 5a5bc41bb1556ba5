#pragma once

#include <optional>

#include "buffers/scaling.h"

namespace plumb::buffers {

enum class LineForm : uint8_t { Gain, Offset, Both };

/// Least squares, rounded to the simplest numbers that its uncertainty allows. If `is_robust`,
/// points far from the line of the majority are left out. Nothing, if the points fix no line.
std::optional<Line> fit_line(std::vector<Point> points, LineForm form, const Slack& slack,
                             bool is_robust);

/// The number with the fewest digits within `margin` of `value`, or whose reciprocal has.
double simplest_near(double value, double margin, bool or_reciprocal);

}  // namespace plumb::buffers
