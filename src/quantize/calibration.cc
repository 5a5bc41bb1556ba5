#include "quantize/calibration.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace plumb {
namespace {

using Bins = std::vector<Histogram::Bin>;

constexpr double kPercentileShare = 0.9999;

/// Clipping points are tried at this spacing, down to 2^-kOctaves of the extreme.
constexpr int kStepsPerOctave = 8;
constexpr int kOctaves = 6;

/// For entropy, each level is split into this many cells.
constexpr size_t kCellsPerLevel = 4;
constexpr size_t kMostLevels = 256;

/// The squared error of rounding a histogram's values. Running sums give it for any range without
/// another pass over the bins.
class SquaredError {
 public:
  explicit SquaredError(const Bins& bins) : sums_(1) {
    for (const Histogram::Bin& bin : bins) {
      const double value = middles_.emplace_back(bin.middle());
      const Moments& sum = sums_.back();
      sums_.push_back({sum.count + bin.count, sum.first + bin.count * value,
                       sum.second + bin.count * value * value});
    }
  }

  double operator()(const QuantParams& params) const {
    constexpr double kFar = std::numeric_limits<double>::infinity();
    const double step = params.scale;
    const Moments zeros = between(-step / 2, step / 2);
    return between(-kFar, params.low()).around(params.low()) +
           between(params.high(), kFar).around(params.high()) + zeros.around(0) +
           (sums_.back().count - zeros.count) * step * step / 12;
  }

 private:
  struct Moments {
    double count = 0;
    double first = 0;
    double second = 0;

    double around(double centre) const { return second - centre * (2 * first - centre * count); }
  };

  Moments between(double low, double high) const {
    const auto below = [&](double value) -> const Moments& {
      return sums_[static_cast<size_t>(std::ranges::lower_bound(middles_, value) -
                                       middles_.begin())];
    };
    const Moments& from = below(low);
    const Moments& to = below(high);
    return {to.count - from.count, to.first - from.first, to.second - from.second};
  }

  std::vector<double> middles_;
  std::vector<Moments> sums_;  // of the bins before each
};

Interval clipped_to(Interval extent, double magnitude) {
  const auto limit = static_cast<float>(magnitude);
  return {std::max(extent.low, -limit), std::min(extent.high, limit)};
}

/// Of `shrink(share)` for ever smaller shares, the one of least cost.
template <typename Shrink, typename Cost>
Interval cheapest(const Shrink& shrink, const Cost& cost) {
  Interval best = shrink(1.0F);
  double least = cost(best);
  for (int step = 1; step <= kStepsPerOctave * kOctaves; ++step) {
    const Interval tried = shrink(std::exp2(-static_cast<float>(step) / kStepsPerOctave));
    if (const double tried_cost = cost(tried); tried_cost < least) {
      least = tried_cost;
      best = tried;
    }
  }
  return best;
}

Interval least_error(const Bins& bins, Interval whole, int bits, const Scheme& scheme) {
  const SquaredError error_of(bins);
  const auto cost = [&](Interval extent) {
    return error_of(activation_params(extent, bits, scheme));
  };
  const float peak = std::max(-whole.low, whole.high);
  const Interval both =
      cheapest([&](float share) { return clipped_to(whole, share * peak); }, cost);
  if (scheme.symmetric || whole.low == 0) {
    return both;
  }
  const Interval upper = cheapest(
      [&](float share) {
        return Interval{both.low, share * whole.high};
      },
      cost);
  return cheapest([&](float share) { return Interval{share * whole.low, upper.high}; }, cost);
}

/// Magnitudes in equal cells from 0 to `limit`, and then one count for all beyond.
std::vector<double> spread_over_cells(const Bins& bins, double limit, size_t count) {
  std::vector<double> cells(count + 1);
  const double per_unit = static_cast<double>(count) / limit;
  for (const Histogram::Bin& bin : bins) {
    const double begin = std::abs(bin.inner) * per_unit;
    const double end = std::abs(bin.outer) * per_unit;
    for (double at = begin; at < end;) {
      const size_t cell = std::min(static_cast<size_t>(at), count);
      const double next = cell == count ? end : std::min(end, static_cast<double>(cell + 1));
      cells[cell] += bin.count * (next - at) / (end - begin);
      at = next;
    }
  }
  return cells;
}

/// The Kullback-Leibler divergence between the distribution of magnitudes clipped at `limit` and
/// its quantized form, in which each level's mass is spread evenly over its non-empty cells.
double divergence(const Bins& bins, double limit, size_t levels) {
  std::vector<double> cells = spread_over_cells(bins, limit, levels * kCellsPerLevel);
  const double total = std::accumulate(cells.begin(), cells.end(), 0.0);
  const double beyond = cells.back();
  cells.pop_back();
  double sum = 0;
  for (auto level = cells.begin(); level != cells.end(); level += kCellsPerLevel) {
    const double mass = std::accumulate(level, level + kCellsPerLevel, 0.0);
    const auto filled =
        std::count_if(level, level + kCellsPerLevel, [](double count) { return count > 0; });
    // An empty level gets a small mass, so that clipping into it has a large but finite cost.
    const double modelled =
        std::max(mass / static_cast<double>(std::max<ptrdiff_t>(filled, 1)), 1e-4) /
        std::max(total - beyond, 1.0);
    for (auto cell = level; cell != level + kCellsPerLevel; ++cell) {
      const double actual = (*cell + (cell + 1 == cells.end() ? beyond : 0)) / total;
      sum += actual > 0 ? actual * std::log(actual / modelled) : 0;
    }
  }
  return sum;
}

Interval least_divergence(const Bins& bins, Interval whole, int bits) {
  const float peak = std::max(-whole.low, whole.high);
  const size_t levels = size_t{1} << static_cast<size_t>(whole.low < 0 ? bits - 1 : bits);
  // The histogram is too coarse to show any gain from clipping at this many levels.
  if (levels > kMostLevels) {
    return whole;
  }
  return cheapest([&](float share) { return clipped_to(whole, share * peak); },
                  [&](Interval extent) {
                    return divergence(bins, std::max(-extent.low, extent.high), levels);
                  });
}

}  // namespace

double magnitude_quantile(const Histogram& histogram, double share) {
  Bins bins = histogram.bins();
  std::sort(bins.begin(), bins.end(),
            [](const auto& a, const auto& b) { return std::abs(a.outer) < std::abs(b.outer); });
  double wanted = 0;
  for (const Histogram::Bin& bin : bins) {
    wanted += share * bin.count;
  }
  for (const Histogram::Bin& bin : bins) {
    wanted -= bin.count;
    if (wanted <= 0 || &bin == &bins.back()) {
      return std::abs(bin.outer);
    }
  }
  return 0;
}

Interval choose_extent(const TensorStatistics& statistics, Calibration method, int bits,
                       const Scheme& scheme) {
  const Interval whole{static_cast<float>(std::min(statistics.range.min(), 0.0)),
                       static_cast<float>(std::max(statistics.range.max(), 0.0))};
  const Bins bins = statistics.histogram.bins();
  if (bins.empty() || method == Calibration::MinMax) {
    return whole;
  }
  if (method == Calibration::MeanExtremes) {
    return {static_cast<float>(std::min(statistics.mean_least, 0.0)),
            static_cast<float>(std::max(statistics.mean_greatest, 0.0))};
  }
  if (method == Calibration::Percentile) {
    return clipped_to(whole, magnitude_quantile(statistics.histogram, kPercentileShare));
  }
  // A balanced tensor's histogram also holds what other data is expected to reach.
  const Interval expected{std::min(whole.low, bins.front().inner),
                          std::max(whole.high, bins.back().inner)};
  return method == Calibration::Mse ? least_error(bins, expected, bits, scheme)
                                    : least_divergence(bins, whole, bits);
}

}  // namespace plumb
