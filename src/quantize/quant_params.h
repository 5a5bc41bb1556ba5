#pragma once

#include "ops/quantized/quant_params.h"
#include "quantize/scheme.h"

namespace plumb {

QuantParams activation_params(Interval extent, int bits, const Scheme& scheme);

/// For weights whose largest magnitude is `peak`.
QuantParams weight_params(float peak, int bits, const Scheme& scheme);

/// The same two for any quantized format. Here, 4-bit weights get a 4-bit type if the target has
/// one.
QuantParams activation_params(Interval extent, const NumberFormat& format, const Scheme& scheme);
QuantParams weight_params(float peak, const NumberFormat& format, const Scheme& scheme);

/// The least power of two that is not below a positive `value`.
float power_of_two_above(float value);

}  // namespace plumb
