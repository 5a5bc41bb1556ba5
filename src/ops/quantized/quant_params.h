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

  /// Parameters that use every integer of `type`, which has 8 or 16 bits.
  static QuantParams of(DType type, float scale = 1, int zero_point = 0) {
    const int least = type == DType::Int8 ? INT8_MIN : type == DType::Int16 ? INT16_MIN : 0;
    return {scale, zero_point, least, least + (size_of(type) == 1 ? UINT8_MAX : UINT16_MAX), type};
  }

  bool operator==(const QuantParams&) const = default;

  float low() const { return static_cast<float>(least - zero_point) * scale; }
  float high() const { return static_cast<float>(most - zero_point) * scale; }
};

}  // namespace plumb
