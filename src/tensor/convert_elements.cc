#include <cmath>
#include <limits>

#include "support/error.h"
#include "tensor/low_bit_tensors.h"
#include "tensor/tensor.h"

namespace plumb {
namespace {

/// The float next to `value` whose last bit is set, unless `value` is a float. Rounding that once
/// more gives what a single rounding would; rounding to nearest twice does not.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || !std::isfinite(nearest) || (std::bit_cast<uint32_t>(nearest) & 1U) != 0) {
    return nearest;
  }
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  return std::nextafter(nearest, value > nearest ? kInfinity : -kInfinity);
}

template <typename Integer, typename Real>
Integer saturate(Real value) {
  using Limits = std::numeric_limits<Integer>;
  if (value >= static_cast<Real>(Limits::max())) {
    return Limits::max();
  }
  if (value <= static_cast<Real>(Limits::min())) {
    return Limits::min();
  }
  return std::isnan(value) ? 0 : static_cast<Integer>(value);
}

constexpr bool is_emulated_float(DType type) {
  return is_narrow_float(type) || is_float8(type);
}

template <typename To, typename From>
To convert(From value) {
  if constexpr (is_emulated_float(kDTypeOf<From>)) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (is_4_bit(kDTypeOf<From>)) {
    return convert<To>(value.value);
  } else if constexpr (std::is_same_v<To, Int4>) {
    // As between wider integers, the low bits are kept.
    return {static_cast<int8_t>(((convert<int64_t>(value) & 15) ^ 8) - 8)};
  } else if constexpr (std::is_same_v<To, UInt4>) {
    return {static_cast<uint8_t>(convert<int64_t>(value) & 15)};
  } else if constexpr (is_emulated_float(kDTypeOf<To>) && !std::is_same_v<From, float>) {
    return To(round_to_odd(static_cast<double>(value)));
  } else if constexpr (is_integer(kDTypeOf<To>) && is_float(kDTypeOf<From>)) {
    return saturate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <typename Action>
void dispatch_any(DType type, Action&& action) {
  if (is_narrow_float(type) || is_low_bit(type) || type == DType::Bool) {
    dispatch<Float16, BFloat16, Float8E4M3, Float8E5M2, Int4, UInt4, bool>(type, action);
  } else {
    dispatch_number(type, action);
  }
}

}  // namespace

void convert_elements(const Tensor& from, Tensor& to) {
  if (from.size() != to.size()) {
    fail(ErrorKind::BadShape, "cannot convert a tensor of shape {} into one of shape {}",
         to_string(from.shape()), to_string(to.shape()));
  }
  dispatch_any(from.dtype(), [&]<typename From>(From /*type*/) {
    dispatch_any(to.dtype(), [&]<typename To>(To /*type*/) {
      const std::span<const From> source = from.values<From>();
      std::transform(source.begin(), source.end(), to.mutable_values<To>().begin(),
                     [](From value) { return convert<To>(value); });
    });
  });
}

void convert_without_saturation(const Tensor& from, Tensor& to) {
  if (!is_float8(to.dtype()) || from.size() != to.size()) {
    convert_elements(from, to);
    return;
  }
  const std::vector<double> values = from.to_doubles();
  dispatch<Float8E4M3, Float8E5M2>(to.dtype(), [&]<typename To>(To /*type*/) {
    std::transform(values.begin(), values.end(), to.mutable_values<To>().begin(),
                   [](double value) { return To::without_saturation(round_to_odd(value)); });
  });
}

}  // namespace plumb
