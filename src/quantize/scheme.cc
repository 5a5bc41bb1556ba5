#include "quantize/scheme.h"

namespace plumb {
namespace {

constexpr int kUsualBlockSize = 32;

}  // namespace

Scheme make_scheme(const PrecisionRequest& precision, const QuantizerRequest& request) {
  const int bits = precision.format ? precision.format->bits : 8;
  const bool is_float8 = precision.format && precision.format->is_float8();
  const bool is_weights_only = precision.is_weights_only();
  return {.weight_bits = request.weight_bits.value_or(bits),
          .activation_bits = request.activation_bits.value_or(bits),
          .is_float8 = is_float8,
          // A float's relative error does not depend on its range, so clipping gains nothing.
          .calibration =
              request.calibration.value_or(is_float8 ? Calibration::MinMax : Calibration::Mse),
          .may_change_calibration = !request.calibration,
          .per_channel = request.per_channel.value_or(true),
          .block_size = request.block_size.value_or(is_weights_only ? kUsualBlockSize : 0),
          .symmetric = request.symmetric.value_or(false),
          .power_of_two = request.power_of_two.value_or(false),
          .tuning = request.tuning,
          .quantize_all = request.quantize_all,
          .quantize_embeddings = request.quantize_embeddings,
          .is_weights_only = is_weights_only,
          .rounds_inputs_in_blocks = is_weights_only && request.activation_bits,
          .max_bytes = request.max_bytes,
          .layers = precision.layers,
          .accumulator = precision.accumulator,
          .arithmetic = precision.arithmetic,
          .allows_16_bits = !is_float8 && !is_weights_only};
}

}  // namespace plumb
