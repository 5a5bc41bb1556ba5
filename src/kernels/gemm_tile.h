#pragma once

// The register tile in its most general form: any rows, any taps, and padding.

#include <array>
#include <cstdint>

#include "kernels/finish.h"

namespace plumb {

/// A few rows of A times one panel of B, summed in registers. A row of A is made of runs of `depth`
/// elements, one for each tap of a convolution, which are read where they lie.
struct Tile {
  const float* a = nullptr;
  const int64_t* row_offsets = nullptr;
  const int64_t* tap_offsets = nullptr;
  const uint8_t* inside = nullptr;  ///< By tap, a bit for each row that is not padding. Or null.
  const float* zeros = nullptr;     ///< Read in place of padding.
  int64_t taps = 0;
  int64_t depth = 0;

  const float* b = nullptr;

  /// Memory that a later tile will need. So many bytes are fetched for each element of depth.
  const char* prefetch = nullptr;
  int64_t prefetch_step = 0;

  float* c = nullptr;
  int64_t c_stride = 0;
  int64_t last_lanes = 0;  ///< How much of the last vector of a row is in the result.
  bool resumes = false;    ///< The sums start from `c`, and not from zero.
  bool finishes = false;   ///< The sums are complete.
  Finish finish;
};

/// The tiles that fit this processor's registers.
struct TileKernels {
  static constexpr int64_t kMaxRows = 8;
  static constexpr int64_t kMaxVectors = 4;

  using Function = void (*)(const Tile&);

  int64_t lanes = 0;
  int64_t best_vectors = 0;  ///< The width, in vectors, that does the most work for each load.
  int64_t most_vectors = 0;

  /// By width in vectors, and then by rows.
  std::array<int64_t, kMaxVectors + 1> most_rows{};
  std::array<std::array<Function, kMaxRows + 1>, kMaxVectors + 1> functions{};
};

/// With `half_sums`, the tiles round each sum to float16 after every term.
TileKernels tile_kernels(bool half_sums);

}  // namespace plumb
