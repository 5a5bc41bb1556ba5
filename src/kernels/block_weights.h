#pragma once

// Weights of 4 or 8 bits, with a scale for each block of a column, as the kernels read them.

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/parallel.h"

namespace plumb {

/// A weight is (level - zero point) * scale, and levels are unsigned.
///
/// The columns are cut into panels, each of which is one stream of memory. For each block in turn
/// it holds its columns' scales, then their zero points if there are any, and then rows of 32-bit
/// words. A word holds neighbouring levels of one column, the first in its lowest bits.
/// The depth and the block are multiples of 8.
struct BlockLayout {
  static constexpr int kPanelVectors = 4;

  /// The number of columns in a panel, on this processor.
  static int64_t panel_width();

  int64_t depth = 0;
  int64_t columns = 0;
  int64_t bits = 4;
  int64_t block = 0;             ///< The last may be shorter, and is stored at full length.
  bool has_zero_points = false;  ///< Without them, the zero point is the middle level.
  bool has_half_scales = false;  ///< Only if float16 holds every scale exactly.
  int64_t width = panel_width();

  int64_t blocks() const { return divide_up(depth, block); }
  int64_t words_in_block() const { return block * bits / 32; }
  int64_t scale_bytes() const { return width * (has_half_scales ? 2 : 4); }
  int64_t header_bytes() const { return scale_bytes() + (has_zero_points ? width : 0); }
  int64_t block_bytes() const { return header_bytes() + words_in_block() * width * 4; }
  int64_t panel_bytes() const { return blocks() * block_bytes(); }
  int64_t bytes() const { return divide_up(columns, width) * panel_bytes(); }
};

/// The same weights column after column, and in each block after block, as MatMulNBits has them.
struct BlockSource {
  std::span<const uint8_t> levels;
  std::span<const float> scales;
  std::span<const uint8_t> zero_points;  ///< A byte each.
};

/// Writes `layout.bytes()` bytes.
void pack_blocks(const BlockLayout& layout, const BlockSource& source, std::byte* to,
                 ThreadPool& pool);

}  // namespace plumb
