#include "kernels/matched_weights.h"

#include <array>
#include <cstring>

#include "kernels/parallel.h"

namespace plumb {
namespace {

constexpr int kLargestSum = 128;  // of two matched weights
constexpr int64_t kLanes = 8;
constexpr int64_t kTermsPerStep = 4;
constexpr int64_t kVectorBytes = kLanes * kTermsPerStep;

/// A level of a window, and its weight in each of the columns that share a lane.
struct Term {
  std::array<int8_t, kMostMatchedVectors> weights{};
  uint8_t pick = 0;
};

bool are_matched(const Term& a, const Term& b) {
  bool matched = true;
#pragma GCC unroll 4
  for (size_t v = 0; v < a.weights.size(); ++v) {
    matched &= std::abs(a.weights[v] + b.weights[v]) <= kLargestSum;
  }
  return matched;
}

/// The terms of one lane in one window, and then enough zeros for each to have one as its partner.
using Terms = std::array<Term, 2 * MatchedWindow::kBytes>;

/// Mends a pair by trading partners with another among the first `room` terms. If no trade leaves
/// both matched, it passes the fault on to a pair that it has not yet `visited`. On failure,
/// nothing has changed.
bool mend(Terms& terms, size_t pair, size_t room, uint32_t& visited) {
  visited |= 3U << pair;
  for (const bool passes_on : {false, true}) {
    for (size_t other = 0; other < room; ++other) {
      if ((visited >> other & 1) != 0 || !are_matched(terms[pair], terms[other])) {
        continue;
      }
      std::swap(terms[pair + 1], terms[other]);
      if (are_matched(terms[other], terms[other ^ 1]) ||
          (passes_on && mend(terms, other & ~size_t{1}, room, visited))) {
        return true;
      }
      std::swap(terms[pair + 1], terms[other]);
    }
  }
  return false;
}

/// Puts matched terms side by side, in so many `steps` if it can, and returns how many it took. One
/// more brings two pairs of zeros, either of which mends any pair. So eight are always enough.
int64_t match(Terms& terms, int64_t steps) {
  for (size_t pair = 0; pair < static_cast<size_t>(steps * kTermsPerStep); pair += 2) {
    while (!are_matched(terms[pair], terms[pair + 1])) {
      uint32_t visited = 0;
      if (!mend(terms, pair, static_cast<size_t>(steps * kTermsPerStep), visited)) {
        ++steps;
      }
    }
  }
  return steps;
}

/// One panel of one matrix.
class MatchedPanel {
 public:
  MatchedPanel(const IntegerMatrices& source, const IntegerPanels& panels, int64_t matrix,
               int64_t panel)
      : first_column_(panels.first_column(panel)),
        width_(panels.width(panel)),
        columns_(std::min(width_, source.columns.size - first_column_)),
        stride_(source.columns.stride),
        corner_(offset_of(source.matrices, matrix) + first_column_ * stride_),
        sums_(width_) {
    for (int64_t i = 0; i < columns_; ++i) {
      zeros_[i] = source.zero_point(matrix, first_column_ + i);
    }
    steps_.reserve((panels.steps() + panels.steps() / 8) * (width_ + kLanes) * kTermsPerStep);
  }

  /// `offsets` are those of the window's run.
  void add(const std::byte* from, const int64_t* offsets, const MatchedWindow& window) {
    std::array<Terms, kLanes> lanes{};
    int64_t steps = divide_up(window.count, kTermsPerStep);
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      read(from, offsets, window, lane, lanes[lane]);
      steps = match(lanes[lane], steps);
    }
    for (int64_t step = 0; step < steps; ++step) {
      append(lanes, step);
    }
    bounds_.push_back(static_cast<int32_t>(vectors()));
  }

  int64_t vectors() const { return std::ssize(steps_) / kVectorBytes; }

  /// Its steps go `first` vectors into `matrices`.
  void write(int32_t* matrices, int32_t* matrix, int64_t bounds_start, int64_t first) const {
    std::memcpy(matrix + 2 * first_column_, sums_.data(), sums_.size() * sizeof(int64_t));
    std::transform(bounds_.begin(), bounds_.end(), matrix + bounds_start,
                   [first](int32_t bound) { return static_cast<int32_t>(first + bound); });
    std::memcpy(matrices + first * kLanes, steps_.data(), steps_.size());
  }

 private:
  void read(const std::byte* from, const int64_t* offsets, const MatchedWindow& window,
            int64_t lane, Terms& terms) {
    const int64_t count = window.count;
    for (int64_t i = 0; i < count; ++i) {
      terms[i].pick = static_cast<uint8_t>(window.first - window.load + i);
    }
    offsets += window.first;
    for (int64_t column = lane; column < columns_; column += kLanes) {
      const std::byte* levels = from + corner_ + column * stride_;
      const int32_t zero = zeros_[column];
      int64_t sum = 0;
      for (int64_t i = 0; i < count; ++i) {
        // The difference fits int8, so the sign of the levels does not matter.
        const auto weight = static_cast<int8_t>(static_cast<uint8_t>(levels[offsets[i]]) - zero);
        terms[i].weights[column / kLanes] = weight;
        sum += weight;
      }
      sums_[column] += sum;
    }
  }

  void append(const std::array<Terms, kLanes>& lanes, int64_t step) {
    std::array<uint8_t, (1 + kMostMatchedVectors) * kVectorBytes> bytes;
    for (int64_t i = 0; i < kVectorBytes; ++i) {
      const Term& term = lanes[i / kTermsPerStep][step * kTermsPerStep + i % kTermsPerStep];
      bytes[i] = term.pick;
#pragma GCC unroll 4
      for (int64_t v = 0; v < kMostMatchedVectors; ++v) {
        bytes[(1 + v) * kVectorBytes + i] = static_cast<uint8_t>(term.weights[v]);
      }
    }
    steps_.insert(steps_.end(), bytes.begin(), bytes.begin() + (kLanes + width_) * kTermsPerStep);
  }

  int64_t first_column_;
  int64_t width_;
  int64_t columns_;
  int64_t stride_;
  int64_t corner_;
  std::array<int32_t, kMostMatchedVectors * kLanes> zeros_{};
  std::vector<int64_t> sums_;
  std::vector<int32_t> bounds_{0};
  std::vector<uint8_t> steps_;
};

}  // namespace

bool have_matched_neighbours(const IntegerMatrices& source, const std::byte* from) {
  const std::vector<int64_t> offsets = source.depth_offsets();
  const auto weight_at = [&](int64_t offset) {
    return source.dtype == DType::Int8 ? int32_t{static_cast<int8_t>(from[offset])}
                                       : int32_t{static_cast<uint8_t>(from[offset])};
  };
  for (int64_t i = 0; i < count_of(source.matrices) * source.columns.size; ++i) {
    const int64_t matrix = i / source.columns.size;
    const int64_t column = i % source.columns.size;
    const int64_t start = offset_of(source.matrices, matrix) + column * source.columns.stride;
    const int32_t zeros = 2 * source.zero_point(matrix, column);
    for (int64_t run = 0; run < std::ssize(offsets); run += source.run_length) {
      for (int64_t k = run; k + 1 < run + source.run_length; k += 2) {
        const int32_t sum = weight_at(start + offsets[k]) + weight_at(start + offsets[k + 1]);
        if (std::abs(sum - zeros) > kLargestSum) {
          return false;
        }
      }
    }
  }
  return true;
}

void pack_matched(const IntegerScheme& scheme, const IntegerMatrices& source, const std::byte* from,
                  const std::function<int32_t*(int64_t lanes)>& allocate, ThreadPool& pool) {
  const IntegerPanels panels = source.panels(scheme);
  const std::vector<int64_t> offsets = source.depth_offsets();
  const int64_t matrices = count_of(source.matrices);
  std::vector<MatchedPanel> parts;
  for (int64_t index = 0; index < matrices * panels.count(); ++index) {
    parts.emplace_back(source, panels, index / panels.count(), index % panels.count());
  }
  pool.parallel_for(std::ssize(parts), [&](int64_t index, int /*thread*/) {
    for (size_t run = 0; run < offsets.size(); run += source.run_length) {
      for (const MatchedWindow& window : panels.windows()) {
        parts[index].add(from, offsets.data() + run, window);
      }
    }
  });

  std::vector<int64_t> firsts = {divide_up(matrices * panels.size(), kLanes)};
  for (const MatchedPanel& part : parts) {
    firsts.push_back(firsts.back() + part.vectors());
  }
  int32_t* to = allocate(firsts.back() * kLanes);
  for (int64_t index = 0; index < std::ssize(parts); ++index) {
    parts[index].write(to, to + index / panels.count() * panels.size(),
                       panels.start(index % panels.count(), 0), firsts[index]);
  }
}

}  // namespace plumb
