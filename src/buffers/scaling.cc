#include "buffers/scaling.h"

#include <algorithm>

#include "buffers/line_fit.h"

namespace plumb::buffers {
namespace {

constexpr double kNegligible = 1e-4;  // of the typical magnitude: 80 dB
constexpr double kFloatEpsilon = 0x1p-23;
constexpr double kFewestLevels = 6;
/// A fit is exact if this share of the points is within the slack, and at most `kMostSaturated` of
/// them are so only because the stored type saturates.
constexpr double kExactShare = 0.995;
constexpr double kMostSaturated = 0.4;
constexpr double kRelatedBits = 2;
constexpr size_t kMostFitted = 2048;

struct Hypothesis {
  LineForm form;
  double cost;
  double parameters;
};

constexpr std::array<Hypothesis, 3> kHypotheses = {
    {{LineForm::Gain, 1, 1}, {LineForm::Offset, 1, 1}, {LineForm::Both, 1.5, 2}}};
constexpr double kCostOfPlanes = 1;

double epsilon_of(DType type) {
  return is_narrow_float(type) ? std::ldexp(1.0, 1 - format_of(type).precision_bits) : 0;
}

double median_expected(const std::vector<Point>& points) {
  std::vector<double> values(points.size());
  std::transform(points.begin(), points.end(), values.begin(),
                 [](const Point& point) { return point.expected; });
  return median_of(std::move(values));
}

class Fitter {
 public:
  Fitter(const Planes& planes, DType stored, DType expected) : planes_(planes) {
    for (const std::vector<Point>& plane : planes) {
      all_.insert(all_.end(), plane.begin(), plane.end());
    }
    std::vector<double> magnitudes;
    bool are_stored_whole = true;
    for (const Point& point : all_) {
      if (point.expected != 0) {
        magnitudes.push_back(std::abs(point.expected));
      }
      lowest_ = std::min(lowest_, point.expected);
      highest_ = std::max(highest_, point.expected);
      are_expected_whole_ = are_expected_whole_ && point.expected == std::floor(point.expected);
      are_stored_whole = are_stored_whole && point.actual == std::floor(point.actual);
    }
    slack_.floor = kNegligible * median_of(std::move(magnitudes)) + 1e-38;
    slack_.relative = epsilon_of(stored) + epsilon_of(expected) + 8 * kFloatEpsilon;
    slack_.step = are_stored_whole ? 1 : 0;
    if (is_integer(stored)) {
      std::tie(slack_.least, slack_.most) = limits_of(stored);
    }
  }

  Scaling fit() const {
    Scaling best = judged({Line()}, 0, 0);
    std::vector<Point> some;
    for (size_t i = 0; i < all_.size(); i += all_.size() / kMostFitted + 1) {
      some.push_back(all_[i]);
    }
    for (const Hypothesis& each : kHypotheses) {
      for (const bool is_robust : {true, false}) {
        const auto line =
            best.is_exact ? std::nullopt : fit_line(some, each.form, slack_, is_robust);
        if (line) {
          keep_better(best, judged({*line}, each.cost, each.parameters));
        }
      }
    }
    const Line common = best.lines.front();
    for (const Hypothesis& each : kHypotheses) {
      if (!best.is_exact && planes_.size() > 1) {
        keep_better(best, judged(fit_planes(each.form, common), each.cost + kCostOfPlanes,
                                 each.parameters));
      }
    }
    return best;
  }

 private:
  static void keep_better(Scaling& best, Scaling other) {
    const auto merit = [](const Scaling& s) { return s.agreement - kBitsPerMistake * s.cost; };
    if (other.is_exact || merit(other) > merit(best)) {
      best = std::move(other);
    }
  }

  /// Fits a line to each plane. A plane that no line fits has some other fault, and keeps `common`.
  std::vector<Line> fit_planes(LineForm form, const Line& common) const {
    std::vector<Line> lines;
    for (const std::vector<Point>& plane : planes_) {
      const std::optional<Line> own = fit_line(plane, form, slack_, /*is_robust=*/true);
      const bool is_related =
          own && agreement_of(plane, *own) >= kRelatedBits * static_cast<double>(plane.size());
      lines.push_back(is_related ? *own : common);
    }
    return lines;
  }

  /// `Scaling::agreement`, summed over the points. The logarithm limits the weight of outliers.
  double agreement_of(const std::vector<Point>& points, const Line& line) const {
    const double farthest = std::max(highest_ - lowest_, slack_.floor);
    const auto distance = [&](double restored, double expected) {
      const double gap = std::abs(restored - expected);
      return std::isnan(gap) ? farthest : std::clamp(gap, slack_.floor, farthest);
    };
    double bits = 0;
    for (size_t i = 0; i < points.size(); ++i) {
      const double restored = line.undo(points[i].actual);
      const double other = points[(i + points.size() / 2) % points.size()].expected;
      bits += std::log2(distance(restored, other) / distance(restored, points[i].expected));
    }
    return bits;
  }

  /// `Scaling::evidence`. Each point adds the bits by which its distance from the median exceeds
  /// its error, and each fitted parameter costs as much as the best point adds.
  double evidence_of(const std::vector<Point>& points, const Line& line, double parameters) const {
    std::vector<double> errors(points.size());
    std::transform(points.begin(), points.end(), errors.begin(), [&](const Point& point) {
      const double error = std::abs(line.undo(point.actual) - point.expected);
      return std::isnan(error) ? HUGE_VAL : error;
    });
    const double least = std::max(median_of(errors), are_expected_whole_ ? 0.25 : slack_.floor);
    const double middle = median_expected(points);
    double total = 0;
    double largest = 0;
    for (size_t i = 0; i < points.size(); ++i) {
      const double ratio = std::abs(points[i].expected - middle) / std::max(errors[i], least);
      const double bits = std::log2(std::max(ratio / 2, 1.0));
      total += bits;
      largest = std::max(largest, bits);
    }
    return total - parameters * largest;
  }

  Scaling judged(std::vector<Line> lines, double cost, double parameters) const {
    Scaling scaling{.lines = std::move(lines), .slack = slack_, .cost = cost};
    double allowed = 0;
    double saturated = 0;
    for (const Line& line : scaling.lines) {
      if (std::abs(line.gain) * (highest_ - lowest_) < kFewestLevels) {
        scaling.slack.step = 0;
      }
    }
    for (size_t plane = 0; plane < planes_.size(); ++plane) {
      const Line& line = scaling.line(plane);
      for (const Point& point : planes_[plane]) {
        allowed += scaling.slack.allows(point, line) ? 1 : 0;
        saturated += scaling.slack.saturates(point, line) ? 1 : 0;
      }
      scaling.agreement += agreement_of(planes_[plane], line);
      if (scaling.lines.size() > 1) {
        scaling.evidence += evidence_of(planes_[plane], line, parameters);
      }
    }
    if (scaling.lines.size() == 1) {
      scaling.evidence = evidence_of(all_, scaling.lines.front(), parameters);
    }
    const auto count = static_cast<double>(all_.size());
    scaling.agreement /= std::max(count, 1.0);
    scaling.is_exact = allowed >= kExactShare * count && saturated <= kMostSaturated * count;
    return scaling;
  }

  const Planes& planes_;
  std::vector<Point> all_;
  Slack slack_;
  double lowest_ = HUGE_VAL;
  double highest_ = -HUGE_VAL;
  bool are_expected_whole_ = true;
};

}  // namespace

bool Slack::saturates(const Point& point, const Line& line) const {
  const double wanted = line.apply(point.expected);
  return (point.actual == least && wanted <= least - 1) ||
         (point.actual == most && wanted >= most + 1);
}

bool Slack::allows(const Point& point, const Line& line) const {
  const double error = std::abs(point.actual - line.apply(point.expected));
  const double rounding = floor * std::abs(line.gain) + relative * std::abs(point.actual);
  // Allow one step for truncation, except for an unscaled integer, which is stored exactly.
  const bool is_whole = line == Line() && point.expected == std::floor(point.expected);
  const double reach = is_whole && step > 0 ? std::min(rounding, relative * std::abs(point.actual))
                                            : rounding + step;
  return std::isfinite(error) && (error <= reach || saturates(point, line));
}

Scaling fit_scaling(const Planes& planes, DType stored, DType expected) {
  return Fitter(planes, stored, expected).fit();
}

}  // namespace plumb::buffers
