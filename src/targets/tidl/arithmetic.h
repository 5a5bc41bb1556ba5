#pragma once

// Where TIDL's symmetric styles depart from the plain rounding of weights and tensors.

#include "quantize/plan.h"

namespace plumb::tidl {

/// Widens or replaces the extent that calibration gave a tensor, as the device does.
Interval device_extent(const IntegerPlan& plan, size_t tensor, Interval calibrated);

/// An addition and the ReLU after it are one layer, so nothing between them is rounded.
void spare_fused_sums(IntegerPlan& plan);

/// Coarsens weights until their bias fits beside them, and makes each rescaling a plain shift.
void fit_params(const IntegerPlan& plan, PlanParams& all_params);

/// Rounds a layer's bias to as many bits as its weights have, on a scale of its own that is a whole
/// multiple of its sums'. It is left alone if the weights or the input are float.
void round_bias(const IntegerPlan& plan, const PlanParams& all_params, size_t layer,
                std::span<float> bias);

/// The largest magnitude in a layer's bias, or 0 if it has none.
float bias_peak(const IntegerPlan& plan, size_t layer);

/// The magnitude at which calibrationOption 2 clips these weights. Infinite if it does not.
float clipping_limit(const Tensor& weights, int bits);

}  // namespace plumb::tidl
