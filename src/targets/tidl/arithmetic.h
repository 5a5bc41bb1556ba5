#pragma once

// Where TIDL's symmetric styles depart from the plain rounding of weights and tensors.

#include "quantize/plan.h"

namespace plumb::tidl {

/// Widens or replaces a tensor's calibrated range, as the device does.
Interval device_extent(const IntegerPlan& plan, size_t tensor, Interval calibrated);

/// Leaves the result of an Add unquantized if a ReLU follows, since TIDL fuses the two.
void spare_fused_sums(IntegerPlan& plan);

/// Raises weight scales until each bias fits its integer format, and adjusts scales so that every
/// requantization is a bit shift.
void fit_params(const IntegerPlan& plan, PlanParams& all_params);

/// Rounds a layer's bias to as many bits as its weights have. Its scale is an integer multiple of
/// the accumulator's. Does nothing if the weights or the input are float.
void round_bias(const IntegerPlan& plan, const PlanParams& all_params, size_t layer,
                std::span<float> bias);

/// The largest magnitude in a layer's bias, or 0 if it has none.
float bias_peak(const IntegerPlan& plan, size_t layer);

/// The magnitude at which calibrationOption 2 clips these weights. Infinite if it does not.
float clipping_limit(const Tensor& weights, int bits);

}  // namespace plumb::tidl
