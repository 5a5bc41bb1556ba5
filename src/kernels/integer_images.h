#pragma once

// Loops over quantized tensors that multiply nothing.

#include <array>
#include <cstddef>
#include <vector>

#include "kernels/extents.h"
#include "tensor/dtype.h"

namespace plumb {

class ThreadPool;

/// Copies dense images into the form that a kernel reads: less an offset, perhaps wider, and with
/// their padding written out.
struct Staging {
  struct Axis {
    int64_t before = 0;
    int64_t size = 1;
    int64_t after = 0;

    int64_t padded() const { return before + size + after; }
  };

  DType from = DType::UInt8;
  DType to = DType::UInt8;  ///< No narrower than `from`.
  int32_t offset = 0;
  int32_t padding = 0;  ///< As it is written.
  int64_t images = 1;
  std::array<Axis, 3> axes;  ///< Depth, height, and the elements of a line.

  /// The source is a picture in three planes, and the lines of the copy interleave them.
  bool is_planar = false;

  int64_t size() const { return images * axes[0].padded() * axes[1].padded() * axes[2].padded(); }
  void run(const std::byte* source, std::byte* target, ThreadPool& pool) const;
};

/// The largest level under each window of a channels-last image whose padding is written out.
/// It reads whole vectors, so up to 64 bytes past a pixel.
struct LevelMaxima {
  DType dtype = DType::UInt8;
  Extents pixels;  ///< Where each window starts. Not empty.
  std::vector<int64_t> taps;
  int64_t channels = 0;

  void run(const std::byte* image, std::byte* results, ThreadPool& pool) const;
};

/// Each result is the entry of `table` that the bits of a level index, read as unsigned.
struct LevelTable {
  DType from = DType::UInt8;
  DType to = DType::UInt8;
  int64_t count = 0;

  void run(const std::byte* table, const std::byte* levels, std::byte* results,
           ThreadPool& pool) const;
};

}  // namespace plumb
