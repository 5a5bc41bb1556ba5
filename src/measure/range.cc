#include "measure/range.h"

#include <algorithm>
#include <cmath>

namespace plumb {

void Range::add(std::span<const float> values) {
  Range more;
  more.summary_ = summarize(values.data(), values.size());
  more.count_ = std::ssize(values);
  merge(more);
}

void Range::merge(const Range& other) {
  const ValueSummary& more = other.summary_;
  summary_.min = std::min(summary_.min, more.min);
  summary_.max = std::max(summary_.max, more.max);
  summary_.smallest_magnitude = std::min(summary_.smallest_magnitude, more.smallest_magnitude);
  summary_.sum_of_squares += more.sum_of_squares;
  summary_.nans += more.nans;
  summary_.infinities += more.infinities;
  count_ += other.count_;
}

void Range::scale(float factor) {
  summary_.min *= factor;
  summary_.max *= factor;
  summary_.smallest_magnitude *= factor;
  summary_.sum_of_squares *= static_cast<double>(factor) * factor;
}

double Range::extreme() const {
  if (!has_finite()) {
    return 0;
  }
  return -min() > max() ? min() : max();
}

double Range::peak() const {
  return std::abs(extreme());
}

double Range::root_mean_square() const {
  const int64_t finite = count_ - nans() - infinities();
  return finite == 0 ? 0 : std::sqrt(summary_.sum_of_squares / static_cast<double>(finite));
}

bool Range::overflows(DType type) const {
  return std::isinf(round_to(type, static_cast<float>(peak())));
}

}  // namespace plumb
