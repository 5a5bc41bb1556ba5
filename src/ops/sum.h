#pragma once

#include <type_traits>

#include "graph/op.h"

namespace plumb {

/// A running sum for plain evaluations. It is kept wider than any kernel keeps it, so that it can
/// judge them, unless the node asks for a narrow accumulator: then each addition is rounded.
/// Integer sums wrap.
template <typename T>
class Sum {
 public:
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

  explicit Sum(const Op& op) : accumulator_(op.spec().accumulator) {}

  void add(Wide term) {
    total_ += term;
    if constexpr (std::is_same_v<T, float>) {
      if (is_narrow_float(accumulator_)) {
        total_ = round_to(accumulator_, static_cast<float>(total_));
      }
    }
  }

  void add_product(T a, T b) { add(static_cast<Wide>(a) * static_cast<Wide>(b)); }

  Wide wide() const { return total_; }
  T value() const { return static_cast<T>(total_); }

 private:
  DType accumulator_;
  Wide total_ = 0;
};

}  // namespace plumb
