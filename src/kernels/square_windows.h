#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tensor/dtype.h"

namespace plumb {

/// Square windows over 8-bit images whose channels are contiguous, and whose padding is not there.
struct SquareWindows {
  struct Axis {
    int64_t input = 1;
    int64_t output = 1;
    int64_t padding = 0;  ///< Before the input.
    int64_t pitch = 0;    ///< Of the input, in bytes.
  };

  DType dtype = DType::UInt8;
  int32_t zero_point = 0;
  int64_t images = 1;
  int64_t image_pitch = 0;
  int64_t channels = 0;
  int64_t side = 3;
  int64_t stride = 1;
  Axis down;
  Axis across;

  /// What a kernel reads in place of a line that is padding.
  std::vector<std::byte> line_of_zeros() const {
    return std::vector((across.input - 1) * across.pitch + channels,
                       static_cast<std::byte>(zero_point));
  }
};

}  // namespace plumb
