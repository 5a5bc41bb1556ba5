#pragma once

#include "quantize/scheme.h"
#include "tensor/dtype.h"

namespace plumb {

/// The real values that a tensor's integers should span. It always holds zero.
struct Interval {
  float low = 0;
  float high = 0;
};

/// How integers stand for reals: real = (integer - zero_point) * scale.
struct QuantParams {
  float scale = 1;
  int zero_point = 0;
  int least = 0;
  int most = 0;
  DType type = DType::UInt8;

  float low() const { return static_cast<float>(least - zero_point) * scale; }
  float high() const { return static_cast<float>(most - zero_point) * scale; }
};

QuantParams activation_params(Interval extent, int bits, const Scheme& scheme);

/// For weights whose largest magnitude is `peak`.
QuantParams weight_params(float peak, int bits, const Scheme& scheme);

/// The least power of two that is not below a positive `value`.
float power_of_two_above(float value);

}  // namespace plumb
