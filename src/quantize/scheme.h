#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "precision/plan.h"
#include "quantize/device.h"

namespace plumb {

enum class Calibration {
  MinMax,
  Percentile,    ///< Clips at the magnitude that 99.99% of the values stay under.
  Entropy,       ///< Clips where the quantized distribution diverges least from the real one.
  Mse,           ///< Clips where the squared error is least.
  MeanExtremes,  ///< The mean of each sample's least and greatest value, as some devices take it.
};

/// Those that a user may choose, in the order of the enumeration.
inline constexpr std::array<std::string_view, 4> kCalibrationNames = {"minmax", "percentile",
                                                                      "entropy", "mse"};

/// How the user wants a quantized precision reached. What is left open, the target decides.
struct QuantizerRequest {
  std::optional<int> weight_bits;
  std::optional<int> activation_bits;
  std::optional<Calibration> calibration;
  std::optional<bool> per_channel;
  std::optional<bool> symmetric;
  std::optional<bool> power_of_two;
  bool tuning = true;
  bool quantize_all = false;
  std::optional<int> block_size;
  bool quantize_embeddings = false;
  std::optional<int64_t> max_bytes;  ///< Of an int4 model, up to which layers get 8 bits.
};

/// Whether weights of so few bits lose more than the activations do, and repay more effort.
constexpr bool are_narrow_weights(int bits) {
  return bits < 7;
}

/// A request with nothing left open, and within a target's limits.
struct Scheme {
  int weight_bits = 8;
  int activation_bits = 8;
  bool is_float8 = false;  ///< Both are E4M3, and not integers.
  Calibration calibration = Calibration::Mse;
  bool may_change_calibration = true;  ///< The user named no method.
  bool per_channel = true;             ///< Of weights. An activation always has one scale.
  int block_size = 0;      ///< If not 0, so many of a matrix product's weights share a scale.
  bool symmetric = false;  ///< Of activations. Weights always are.
  bool power_of_two = false;
  bool tuning = true;
  bool quantize_all = false;
  bool quantize_embeddings = false;
  bool is_weights_only = false;  ///< Activations stay floats, and tables of tokens are quantized.
  bool rounds_inputs_in_blocks = false;  ///< Even so, a product may round its rows to int8.
  std::optional<int64_t> max_bytes;
  std::vector<LayerRule> layers;       ///< Later rules win.
  DType accumulator = DType::Float32;  ///< For the float16 layers among them.
  std::optional<DType> arithmetic;     ///< The same.

  /// The scales will be used with the untouched float model, so no tensor may be rescaled.
  bool keeps_tensors = false;
  /// One data set serves for both calibration and checking, so the samples that `is_held_out` names
  /// are left out of calibration.
  bool holds_out = false;

  // What the target allows.
  bool allows_unsigned = true;  ///< For symmetric activations that are never negative.
  bool allows_16_bits = true;
  bool allows_float = true;
  bool allows_transposed_per_channel = true;
  bool allows_4_bit_type = true;  ///< If not, 4-bit weights are stored in int8.
  bool allows_4_bit_tables = true;
  bool packs_weights = true;  ///< Weights alone are written as MatMulNBits, and not with a DQ.

  /// FP8 has no zero point but zero. Given one, ONNX Runtime takes the Q for unsigned, and deletes
  /// a ReLU before it.
  bool needs_float8_zero_points = false;

  // How it computes.
  bool sums_may_saturate = true;  ///< It may run on x86 without VNNI: see weights/saturation.h.
  bool rounds_ties_away = false;
  bool saturates_range_end = false;  ///< A range has one step more than its integers reach.
  bool rounds_biases = false;
  bool widens_weights_with_result = false;

  /// Reproduces the device's own calibration procedure, on all samples and without plumb's tuning.
  bool is_prescribed = false;
  bool corrects_biases = false;  ///< Whether that procedure includes bias correction.
  std::shared_ptr<const DeviceQuantizer> device = std::make_shared<DeviceQuantizer>();

  /// The narrower of the weights' and the activations'.
  NumberFormat format() const { return format_with(std::min(weight_bits, activation_bits)); }

  NumberFormat format_with(int bits) const {
    return is_float8 ? DType::Float8E4M3 : NumberFormat::integer(bits);
  }
};

/// The scheme for plumb's own engine. Without a format, it has 8 bits.
Scheme make_scheme(const PrecisionRequest& precision, const QuantizerRequest& request);

}  // namespace plumb
