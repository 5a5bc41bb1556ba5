#include "measure/range.h"

#include <cmath>

namespace plumb {

void Range::add(std::span<const float> values) {
  add(summarize(values.data(), values.size()), std::ssize(values));
}

void Range::add(const ValueSummary& summary, int64_t count) {
  summary_.merge(summary);
  count_ += count;
}

void Range::merge(const Range& other) {
  add(other.summary_, other.count_);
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
