#pragma once

#include <cstdint>

#include "tensor/dtype.h"

namespace plumb {

/// How integers stand for reals: real = (integer - zero_point) * scale.
struct QuantParams {
  float scale = 1;
  int zero_point = 0;
  int least = 0;  ///< The integers in use. With fewer bits than `type` has, they are not all of it.
  int most = 0;
  DType type = DType::UInt8;

  /// Parameters that use every level of `type`, which has 4, 8 or 16 bits. An 8-bit float's levels
  /// are not integers, but lie between two.
  static QuantParams of(DType type, float scale = 1, int zero_point = 0) {
    if (is_float8(type)) {
      const auto largest = static_cast<int>(format_of(type).largest);
      return {scale, zero_point, -largest, largest, type};
    }
    const int count = 1 << bits_of(type);
    const bool is_signed = type == DType::Int4 || type == DType::Int8 || type == DType::Int16;
    const int least = is_signed ? -count / 2 : 0;
    return {scale, zero_point, least, least + count - 1, type};
  }

  bool operator==(const QuantParams&) const = default;

  float low() const { return static_cast<float>(least - zero_point) * scale; }
  float high() const { return static_cast<float>(most - zero_point) * scale; }
};

}  // namespace plumb
