#pragma once

// What others may ask of a QuantizeLinear or a DequantizeLinear.

#include <optional>

#include "ops/trace.h"

namespace plumb {

/// The integers of a quantized tensor, and the numbers that they stand for.
struct Grid {
  DType dtype = DType::UInt8;  ///< An integer type of 8 or 16 bits.
  float scale = 1;
  int32_t zero_point = 0;

  bool operator==(const Grid&) const = default;

  int32_t lowest() const;
  int32_t highest() const;
};

bool is_quantize(const Op& op);
bool is_dequantize(const Op& op);

/// Whether quantized tensors are stored in this type.
constexpr bool is_level_type(DType type) {
  return type == DType::UInt8 || type == DType::Int8 || type == DType::UInt16 ||
         type == DType::Int16;
}

/// The grid of a step that quantizes or dequantizes in float32, with one known scale and zero point
/// for the whole tensor. Nothing for any other step.
std::optional<Grid> grid_of(const Trace& trace, const Trace::Step& step);

/// The axis along which such an operator's scales run, if it has one for each entry of an axis.
std::optional<size_t> scale_axis(const Op& op, size_t rank);

}  // namespace plumb
