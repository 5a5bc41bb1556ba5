#pragma once

// What others may ask of a QuantizeLinear or a DequantizeLinear.

#include <optional>

#include "ops/quantized/quant_params.h"
#include "ops/trace.h"

namespace plumb {

inline bool is_quantize(const Op& op) {
  return op.traits().quantizes;
}

inline bool is_dequantize(const Op& op) {
  return op.traits().dequantizes;
}

/// Whether this is one of the integer types that the engine's kernels compute on.
constexpr bool is_level_type(DType type) {
  return type == DType::UInt8 || type == DType::Int8 || type == DType::UInt16 ||
         type == DType::Int16;
}

/// Whether a QuantizeLinear may give this type, int32 aside.
constexpr bool is_quantized_type(DType type) {
  return is_level_type(type) || is_low_bit(type);
}

/// The parameters of a step that quantizes or dequantizes in float32, with one known scale and zero
/// point for the whole tensor, and saturates. Nothing for any other step.
std::optional<QuantParams> quant_params_of(const Trace& trace, const Trace::Step& step);

/// The axis along which such an operator's scales run, if it has one for each entry of an axis.
std::optional<size_t> scale_axis(const Op& op, size_t rank);

}  // namespace plumb
