#pragma once

#include <optional>

#include "buffers/scaling.h"

namespace plumb::buffers {

enum class LineForm : uint8_t { Gain, Offset, Both };

/// A least-squares fit, rounded to the simplest numbers within its uncertainty. If `is_robust`,
/// outliers are dropped first. Returns nothing if the points do not determine a line.
std::optional<Line> fit_line(std::vector<Point> points, LineForm form, const Slack& slack,
                             bool is_robust);

}  // namespace plumb::buffers
