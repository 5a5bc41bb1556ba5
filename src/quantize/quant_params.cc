#include "quantize/quant_params.h"

#include <algorithm>
#include <cmath>

namespace plumb {
namespace {

/// So that the product of two scales is still a normal float.
constexpr float kLeastScale = 1e-18F;

QuantParams integers(int bits, bool is_signed) {
  if (is_signed) {
    return {.least = -(1 << (bits - 1)),
            .most = (1 << (bits - 1)) - 1,
            .type = bits > 8 ? DType::Int16 : DType::Int8};
  }
  return {.most = (1 << bits) - 1, .type = bits > 8 ? DType::UInt16 : DType::UInt8};
}

float scale_for(float length, int steps, const Scheme& scheme) {
  // With power-of-two scales, let the end of the range saturate. Otherwise a range of exactly 4
  // would get the scale for 8, and lose a bit.
  const bool counts_the_end = scheme.saturates_range_end || scheme.power_of_two;
  const float scale =
      length > 0
          ? std::max(length / static_cast<float>(steps + (counts_the_end ? 1 : 0)), kLeastScale)
          : 1;
  return scheme.power_of_two ? power_of_two_above(scale) : scale;
}

QuantParams float8_params(float peak, DType type, const Scheme& scheme) {
  QuantParams params = QuantParams::of(type);
  const float scale = peak > 0 ? std::max(peak / static_cast<float>(params.most), kLeastScale) : 1;
  params.scale = scheme.power_of_two ? power_of_two_above(scale) : scale;
  return params;
}

}  // namespace

float power_of_two_above(float value) {
  int exponent = 0;
  return std::frexp(value, &exponent) == 0.5F ? value : std::ldexp(1.0F, exponent);
}

QuantParams activation_params(Interval extent, int bits, const Scheme& scheme) {
  if (scheme.symmetric) {
    QuantParams params = integers(bits, extent.low < 0 || !scheme.allows_unsigned);
    params.scale = scale_for(std::max(-extent.low, extent.high), params.most, scheme);
    return params;
  }
  QuantParams params = integers(bits, false);
  params.scale = scale_for(extent.high - extent.low, params.most, scheme);
  // Pixels that are scaled to run from -1 to 1 would all fall halfway between two levels. Each
  // would then round up or down by chance, which is noise of the worst kind, and differs between
  // runtimes.
  if (constexpr float kTie = 0.01F;
      std::abs(std::fmod(-extent.low / params.scale, 1.0F) - 0.5F) < kTie) {
    params.scale = scale_for(extent.high - extent.low, params.most - 1, scheme);
  }
  params.zero_point =
      std::clamp(static_cast<int>(std::lround(-extent.low / params.scale)), 0, params.most);
  return params;
}

QuantParams weight_params(float peak, int bits, const Scheme& scheme) {
  QuantParams params = integers(bits, true);
  params.scale = scale_for(peak, params.most, scheme);
  return params;
}

QuantParams activation_params(Interval extent, const NumberFormat& format, const Scheme& scheme) {
  return format.is_float8() ? float8_params(std::max(-extent.low, extent.high), format.type, scheme)
                            : activation_params(extent, format.bits, scheme);
}

QuantParams weight_params(float peak, const NumberFormat& format, const Scheme& scheme) {
  if (format.is_float8()) {
    return float8_params(peak, format.type, scheme);
  }
  QuantParams params = weight_params(peak, format.bits, scheme);
  // Scales are a fifth of such a model in float32, and kernels read them as halves if they can.
  if (scheme.is_weights_only && params.scale < format_of(DType::Float16).largest) {
    params.scale = std::max(round_to(DType::Float16, params.scale), 0x1p-24F);
  }
  params.type = scheme.allows_4_bit_type ? format.type : params.type;
  return params;
}

}  // namespace plumb
