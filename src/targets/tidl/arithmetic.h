#pragma once

// Where TIDL's symmetric styles depart from the plain rounding of weights and tensors.
//
// The rules are read from the sources of Processor SDK 12.0 and the documents of edgeai-tidl-tools,
// and TIDL 1.0 may differ. They have not been run against TI's tools or hardware. With b bits in
// the weights:
// - Weights have one symmetric scale, 2^(b-1) over the largest, and halves round away from zero.
// - A bias has b bits, on a scale that is a whole multiple of the sums'. A large one coarsens a
//   convolution's weights until it fits, unless `kBiasMaySaturate` is set.
// - A range is by default the mean of each frame's extremes, and 1.25 times that after an inner
//   product or a global average.
// - A result's scale is that of the sums over a power of two. After a ReLU6 it is fixed, and the
//   weights' scale is adjusted instead.
// - Sums, joins and averages have their finest input's scale, times a power of two.
// - Pixels are exact, if the first convolution reads them.
//
// The rehearsal is not bit-exact. It differs from the device in these ways:
// - Ties in a result round to even and not upward, and sums never wrap.
// - How far a large bias coarsens a layer's input is a guess.
// - Bias calibration is plumb's own correction, and not TIDL's 50 small steps.
// - Other layers compute in floats between rounded tensors, and the network's outputs are not
//   rounded.
// - Pictures are resized by plumb's filter, and quantRoundAdd is taken as 50.
// - The asymmetric style is plumb's own asymmetric rounding, with a scale for each channel.
// - A model that brings its own scales runs as it is stored, without any of these rules.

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
