#pragma once

#include <optional>

#include "buffers/scaling.h"

namespace plumb::buffers {

enum class LineForm : uint8_t { Gain, Offset, Both };

/// A least-squares fit, rounded to the simplest numbers within its uncertainty. If `is_robust`,
/// outliers are dropped first. Returns nothing if the points do not determine a line.
std::optional<Line> fit_line(std::vector<Point> points, LineForm form, const Slack& slack,
                             bool is_robust);

/// The number within `margin` of `value` that has the fewest digits. With `or_reciprocal`, a number
/// such as 1/255 counts by the digits of its reciprocal.
double simplest_near(double value, double margin, bool or_reciprocal);

}  // namespace plumb::buffers
