#include "kernels/block_weights.h"

#include <cstring>

#include "kernels/gemm_tile.h"
#include "tensor/narrow_float.h"

namespace plumb {
namespace {

constexpr int64_t kWordBytes = 4;

/// `index` counts the blocks of all columns, and `lane` the columns of a panel.
void pack_block(const BlockLayout& layout, const BlockSource& source, int64_t index, int64_t lane,
                std::byte* to) {
  const float scale = source.scales[index];
  if (const Float16 half(scale); layout.has_half_scales) {
    std::memcpy(to + lane * sizeof(half), &half, sizeof(half));
  } else {
    std::memcpy(to + lane * sizeof(scale), &scale, sizeof(scale));
  }
  if (layout.has_zero_points) {
    to[layout.scale_bytes() + lane] = std::byte{source.zero_points[index]};
  }
  const int64_t words = layout.words_in_block();
  const uint8_t* from = &source.levels[index * words * kWordBytes];
  to += layout.header_bytes() + lane * kWordBytes;
  for (int64_t word = 0; word < words; ++word) {
    std::memcpy(to + word * layout.width * kWordBytes, from + word * kWordBytes, kWordBytes);
  }
}

void pack_panel(const BlockLayout& layout, const BlockSource& source, int64_t panel,
                std::byte* to) {
  const int64_t first = panel * layout.width;
  const int64_t columns = std::min(layout.width, layout.columns - first);
  if (columns < layout.width) {
    std::fill_n(to, layout.panel_bytes(), std::byte{});
  }
  const int64_t blocks = layout.blocks();
  for (int64_t block = 0; block < blocks; ++block, to += layout.block_bytes()) {
    for (int64_t lane = 0; lane < columns; ++lane) {
      pack_block(layout, source, (first + lane) * blocks + block, lane, to);
    }
  }
}

}  // namespace

int64_t BlockLayout::panel_width() {
  return kPanelVectors * tile_kernels(false).lanes;
}

void pack_blocks(const BlockLayout& layout, const BlockSource& source, std::byte* to,
                 ThreadPool& pool) {
  parallel_runs(pool, divide_up(layout.columns, layout.width), layout.panel_bytes(),
                [&](int64_t begin, int64_t end) {
                  for (int64_t panel = begin; panel < end; ++panel) {
                    pack_panel(layout, source, panel, to + panel * layout.panel_bytes());
                  }
                });
}

}  // namespace plumb
