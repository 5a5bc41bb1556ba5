#pragma once

// The register tiles of integer products. A tile takes steps: in each, every 32-bit lane gains the
// products of as many neighbouring elements as the lane holds.

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/requantization.h"

namespace plumb {

enum class IntegerStep {
  Quads,          ///< Four bytes of the row, times four int8 weights. Needs VNNI or SDOT.
  PairedQuads,    ///< The same on any x86, for weights whose neighbours are matched.
  MatchedQuads,   ///< Any four of 16 uint8 of the row, times four int8 weights. For plain AVX2.
  Pairs,          ///< Two int16 of the row, times two int16 weights.
  ByteChannels,   ///< Each lane reads a uint8 of its own, times one int16 weight.
  ShortChannels,  ///< Each lane reads an int16 of its own, times one int16 weight.
};

/// Steps whose elements follow one another, from `offset` bytes past the start of a row.
struct IntegerRun {
  int64_t offset = 0;
  int64_t steps = 1;
};

/// Rows of the input, against a stretch of one panel of weights. No sum may leave int32.
struct IntegerBlock {
  static constexpr int64_t kTileRows = 6;
  static constexpr int64_t kMostColumns = 64;

  const std::byte* input = nullptr;
  const int64_t* row_offsets = nullptr;  ///< In bytes. Valid up to a whole number of tiles.
  int64_t rows = 0;
  std::span<const IntegerRun> runs;

  const int32_t* weights = nullptr;  ///< A lane for each step and column.
  int64_t weight_stride = 0;         ///< From step to step: the panel's width, or 0 to repeat them.
  int64_t steps = 0;                 ///< In all the runs.

  /// Matched runs have more steps in some panels than in others. These are their bounds in this
  /// one, in vectors from wherever they count.
  const int32_t* run_bounds = nullptr;

  const int32_t* start = nullptr;  ///< The first row of what the sums start from.
  int64_t start_stride = 0;
  int32_t* sums = nullptr;  ///< As wide as the panel, with room for a whole number of tiles.

  /// If there is a rule, the sums go from the registers straight to `results`, and it
  /// gives floats or `suits_registers`. Its arrays may be read to the end of the panel.
  const Requantization* rule = nullptr;
  SumBlock results;

  std::span<const int32_t> upcoming;  ///< Weights to fetch into the cache meanwhile.
};

using IntegerKernel = void (*)(const IntegerBlock& block);

/// What the best target of this processor offers.
struct IntegerKernels {
  int64_t lanes = 1;
  int64_t most_vectors = 1;  ///< In the width of a panel.
  bool has_quads = false;
  DType quad_input = DType::UInt8;
  bool has_paired_quads = false;
  bool has_matched_quads = false;
  IntegerKernel (*find)(IntegerStep step, int64_t vectors) = nullptr;

  /// Multiplies whole vectors of int64 `totals` by `factor`, where the results fit int32.
  void (*scale_totals)(const int32_t* totals, int64_t count, int32_t factor,
                       int32_t* results) = nullptr;
};

IntegerKernels integer_kernels();

constexpr int kMostMatchedVectors = 4;

/// The kernel for MatchedQuads, on a target that has them.
IntegerKernel matched_kernel(int64_t vectors);

}  // namespace plumb
