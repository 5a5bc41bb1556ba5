#include "buffers/line_fit.h"

#include <algorithm>

namespace plumb::buffers {
namespace {

constexpr double kStandardErrors = 4;
constexpr double kFloatNoise = 3e-7;
constexpr double kOutlyingMedians = 6;
constexpr double kClearlyLessNoise = 0.9;
constexpr int kMostDigits = 7;

double with_digits(double value, int digits) {
  const double unit = std::pow(10.0, std::floor(std::log10(std::abs(value))) + 1 - digits);
  return unit < 1 ? std::round(value / unit) / std::round(1 / unit)
                  : std::round(value / unit) * unit;
}

double median_offset(const std::vector<Point>& points, double gain) {
  std::vector<double> offsets(points.size());
  std::transform(points.begin(), points.end(), offsets.begin(),
                 [&](const Point& point) { return point.actual - gain * point.expected; });
  return median_of(std::move(offsets));
}

/// The Theil-Sen estimator. The points must be sorted by their expected values.
Line majority_line(const std::vector<Point>& points, LineForm form) {
  std::vector<double> gains;
  const size_t half = (points.size() + 1) / 2;
  for (size_t i = 0; i < points.size(); ++i) {
    const Point from = form == LineForm::Both && i >= half ? points[i - half] : Point();
    if (points[i].expected != from.expected && (form == LineForm::Gain || i >= half)) {
      gains.push_back((points[i].actual - from.actual) / (points[i].expected - from.expected));
    }
  }
  const double gain = form == LineForm::Offset ? 1 : median_of(std::move(gains));
  return {gain, form == LineForm::Gain ? 0 : median_offset(points, gain)};
}

std::vector<Point> near_line(std::vector<Point> points, const Line& line, double step) {
  const auto distance = [&](const Point& p) { return std::abs(p.actual - line.apply(p.expected)); };
  // Count each distinct expected value once. Otherwise a background of exact zeros would make the
  // median distance 0, and every other point an outlier.
  std::vector<double> distances;
  for (size_t i = 0; i < points.size(); ++i) {
    if (i == 0 || points[i].expected != points[i - 1].expected) {
      distances.push_back(distance(points[i]));
    }
  }
  const double reach = std::max(step, kOutlyingMedians * median_of(std::move(distances)));
  std::erase_if(points, [&](const Point& point) {
    return distance(point) > reach + kFloatNoise * std::abs(point.actual);
  });
  return points;
}

struct Regression {
  Line line;
  Point mean;
  double noise = 0;
  double gain_margin = 0;
  double offset_margin = 0;
};

Regression regress(const std::vector<Point>& points, LineForm form) {
  const auto count = static_cast<double>(points.size());
  Regression fit;
  for (const Point& point : points) {
    fit.mean.expected += point.expected / count;
    fit.mean.actual += point.actual / count;
  }
  const Point pivot = form == LineForm::Gain ? Point() : fit.mean;
  double spread = 0;
  double product = 0;
  double size = 0;
  for (const Point& point : points) {
    spread += (point.expected - pivot.expected) * (point.expected - pivot.expected);
    product += (point.expected - pivot.expected) * (point.actual - pivot.actual);
    size += std::abs(point.actual) / count;
  }
  fit.line.gain = form == LineForm::Offset ? 1 : product / spread;
  fit.line.offset = pivot.actual - fit.line.gain * pivot.expected;
  for (const Point& point : points) {
    fit.noise += std::pow(point.actual - fit.line.apply(point.expected), 2) / count;
  }
  const double margin = kStandardErrors * std::sqrt(fit.noise);
  fit.gain_margin = margin / std::sqrt(spread) + kFloatNoise * std::abs(fit.line.gain);
  fit.offset_margin = margin / std::sqrt(count) + kFloatNoise * size;
  return fit;
}

/// A cast to integer truncates, which lowers magnitudes by 0.5 on average and would bias the gain.
/// Corrects for that if the fit is then clearly better.
Regression regress_whole_numbers(std::vector<Point> points, LineForm form) {
  const Regression rounded = regress(points, form);
  for (Point& point : points) {
    point.actual += point.actual == 0 ? 0 : std::copysign(0.5, point.actual);
  }
  const Regression truncated = regress(points, form);
  return truncated.noise < kClearlyLessNoise * rounded.noise ? truncated : rounded;
}

/// The number within `margin` of `value` that has the fewest digits. With `or_reciprocal`, a number
/// such as 1/255 counts by the digits of its reciprocal.
double simplest_near(double value, double margin, bool or_reciprocal) {
  if (!std::isnormal(value) || std::abs(value) <= margin) {
    return or_reciprocal ? value : 0;
  }
  const auto is_near = [&](double other) { return std::abs(other - value) <= margin; };
  // Powers of two and pixel scales such as 255 are common, so they rank as two-digit numbers.
  const double power = std::copysign(std::exp2(std::round(std::log2(std::abs(value)))), value);
  for (int digits = 1; digits <= kMostDigits; ++digits) {
    std::vector<double> choices = {with_digits(value, digits)};
    if (or_reciprocal) {
      choices.push_back(1 / with_digits(1 / value, digits));
    }
    if (digits == 2) {
      choices.insert(choices.begin(), {255.0, 127.5, -127.5, power, 1 / 255.0, 1 / 127.5});
    }
    if (const auto found = std::find_if(choices.begin(), choices.end(), is_near);
        found != choices.end()) {
      return *found;
    }
  }
  return value;
}

}  // namespace

std::optional<Line> fit_line(std::vector<Point> points, LineForm form, const Slack& slack,
                             bool is_robust) {
  const auto is_at_limit = [&](const Point& point) {
    return point.actual <= slack.least || point.actual >= slack.most;
  };
  std::erase_if(points, [](const Point& point) { return !std::isfinite(point.actual); });
  if (is_robust &&
      std::ssize(points) - std::count_if(points.begin(), points.end(), is_at_limit) > 8) {
    std::erase_if(points, is_at_limit);
  }
  if (is_robust) {
    std::sort(points.begin(), points.end(),
              [](const Point& a, const Point& b) { return a.expected < b.expected; });
    const Line rough = majority_line(points, form);
    points = near_line(std::move(points), rough, slack.step);
  }
  const bool may_be_truncated = slack.step > 0 && form == LineForm::Gain;
  const Regression fit =
      may_be_truncated ? regress_whole_numbers(points, form) : regress(points, form);
  if (points.empty() || !std::isnormal(fit.line.gain) || !std::isfinite(fit.line.offset)) {
    return std::nullopt;
  }
  Line line;
  if (form != LineForm::Offset) {
    line.gain = simplest_near(fit.line.gain, fit.gain_margin, /*or_reciprocal=*/true);
  }
  if (form != LineForm::Gain) {
    line.offset = simplest_near(fit.mean.actual - line.gain * fit.mean.expected, fit.offset_margin,
                                /*or_reciprocal=*/false);
  }
  return line;
}

}  // namespace plumb::buffers
