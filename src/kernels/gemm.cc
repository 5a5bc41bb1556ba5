#include "kernels/gemm.h"

#include <array>

#include "kernels/caches.h"
#include "kernels/gemm_strip.h"

namespace plumb {
namespace {

constexpr int64_t kMostTilesInTask = 64;
constexpr int64_t kFloatSize = sizeof(float);

}  // namespace

/// The rows of one task.
struct Gemm::Rows {
  int64_t first = 0;
  int64_t first_tile = 0;
  int64_t tiles = 0;
  std::array<int64_t, kMostTilesInTask + 1> tile_starts;  // counted from `first`
  std::array<int64_t, kMostTilesInTask * TileKernels::kMaxRows> offsets;
};

Gemm::Gemm(GemmShape shape, int threads)
    : shape_(std::move(shape)),
      kernels_(tile_kernels(shape_.half_sums)),
      panels_(Panels::of(std::ssize(shape_.taps) * shape_.depth, shape_.columns)),
      rows_(count_of(shape_.rows)),
      products_(count_of(shape_.a_matrices)),
      tiles_(divide_up(rows_, kernels_.most_rows[panels_.width / panels_.lanes])) {
  shape_.rows = merged(shape_.rows);
  if (shape_.rows.empty()) {
    shape_.rows.emplace_back();
  }
  cut_slabs();
  cut_tasks(threads);
  if (shape_.mark_inside) {
    mark_padding();
  }
}

void Gemm::cut_slabs() {
  const int64_t most = second_level_cache_bytes() / 8 / (panels_.width * kFloatSize);
  const int64_t taps = std::ssize(shape_.taps);
  const int64_t taps_at_once =
      divide_up(taps, divide_up(taps, std::max<int64_t>(most / shape_.depth, 1)));
  const int64_t depth_at_once = divide_up(shape_.depth, divide_up(shape_.depth, most));
  for (int64_t tap = 0; tap < taps; tap += taps_at_once) {
    for (int64_t start = 0; start < shape_.depth; start += depth_at_once) {
      slabs_.push_back({tap, std::min(taps_at_once, taps - tap), start,
                        std::min(depth_at_once, shape_.depth - start)});
    }
  }
}

void Gemm::cut_tasks(int threads) {
  const int64_t cache = second_level_cache_bytes();
  const int64_t b_bytes = panels_.size() * kFloatSize;
  // Neighbouring rows of a convolution share most of their taps.
  const int64_t row_step = std::max(std::abs(shape_.rows.back().stride), shape_.depth);
  const int64_t row_bytes = std::min(panels_.depth, 2 * row_step) * kFloatSize;
  const int64_t tile_bytes =
      (shape_.taps.size() == 1 ? shape_.depth * kFloatSize : row_bytes) * divide_up(rows_, tiles_);

  // A small B stays in the cache, so short tasks can walk through A and C in order. A large one is
  // read once by every task, so then a task takes as many rows as the cache holds.
  constexpr int64_t kShortTask = 8;
  const bool b_is_small = b_bytes <= cache / 8;
  const int64_t tiles_in_task =
      b_is_small ? kShortTask : std::clamp(cache / 2 / tile_bytes, kShortTask, kMostTilesInTask);
  row_blocks_ = divide_up(tiles_, tiles_in_task);

  constexpr int64_t kTasksPerThread = 6;
  constexpr int64_t kLeastMacsInTask = 100'000;
  const int64_t worthwhile = rows_ * panels_.size() / kLeastMacsInTask + 1;
  const int64_t wanted =
      threads == 1 ? 1 : std::min(worthwhile, divide_up(kTasksPerThread * threads, products_));
  if (row_blocks_ < wanted) {
    column_blocks_ = panels_.count();
    if (row_blocks_ * column_blocks_ < wanted) {
      const int64_t blocks = round_up(divide_up(wanted, column_blocks_), threads);
      row_blocks_ = std::clamp(divide_up(tiles_, kShortTask), row_blocks_, blocks);
    }
  }
}

void Gemm::mark_padding() {
  const size_t taps = shape_.taps.size();
  zeros_.resize(static_cast<size_t>(shape_.depth));
  inside_.resize(static_cast<size_t>(tiles_) * taps);
  std::vector<uint8_t> marks(taps);
  for (int64_t tile = 0; tile < tiles_; ++tile) {
    uint8_t* bits = &inside_[static_cast<size_t>(tile) * taps];
    const int64_t first = first_row(tile);
    const int64_t count = first_row(tile + 1) - first;
    for (int64_t row = 0; row < count; ++row) {
      std::fill(marks.begin(), marks.end(), 0);
      shape_.mark_inside(first + row, marks);
      for (size_t tap = 0; tap < taps; ++tap) {
        bits[tap] |= static_cast<uint8_t>(marks[tap] << row);
      }
    }
  }
  shape_.mark_inside = nullptr;
}

Gemm::Rows Gemm::rows_of(int64_t block) const {
  Rows rows;
  rows.first_tile = block * tiles_ / row_blocks_;
  rows.tiles = (block + 1) * tiles_ / row_blocks_ - rows.first_tile;
  rows.first = first_row(rows.first_tile);
  if (has_even_rows()) {
    // A strip needs only its two ends.
    rows.tile_starts[rows.tiles] = first_row(rows.first_tile + rows.tiles) - rows.first;
    rows.offsets[0] = rows.first * shape_.rows[0].stride;
    return rows;
  }
  for (int64_t tile = 0; tile <= rows.tiles; ++tile) {
    rows.tile_starts[tile] = first_row(rows.first_tile + tile) - rows.first;
  }
  const Extent inner = shape_.rows.back();
  const int64_t count = rows.tile_starts[rows.tiles];
  for (int64_t row = 0; row < count;) {
    const int64_t end = std::min(count, row + inner.size - (rows.first + row) % inner.size);
    for (int64_t offset = offset_of(shape_.rows, rows.first + row); row < end; ++row) {
      rows.offsets[row] = offset;
      offset += inner.stride;
    }
  }
  return rows;
}

void Gemm::run_tiles(Tile tile, const Rows& rows, int64_t width, const Slab& slab) const {
  const auto& functions = kernels_.functions[width / panels_.lanes];
  float* const c = tile.c;
  const float* const residual = tile.finish.residual;
  tile.zeros = zeros_.data();
  tile.tap_offsets = shape_.taps.data() + slab.tap;
  // Between them, the tiles fetch the next slab, which follows this one in memory.
  tile.prefetch = reinterpret_cast<const char*>(tile.b + slab.taps * slab.depth * width);
  tile.prefetch_step = std::min(divide_up(width * kFloatSize, rows.tiles), width);
  for (int64_t i = 0; i < rows.tiles; ++i) {
    const int64_t start = rows.tile_starts[i];
    tile.row_offsets = &rows.offsets[start];
    tile.c = c + start * tile.c_stride;
    tile.finish.residual = residual == nullptr ? nullptr : residual + start * tile.c_stride;
    if (!inside_.empty()) {
      tile.inside = &inside_[(rows.first_tile + i) * std::ssize(shape_.taps) + slab.tap];
    }
    functions[rows.tile_starts[i + 1] - start](tile);
    tile.prefetch += tile.prefetch_step * slab.taps * slab.depth;
  }
}

void Gemm::run_strip(const Tile& tile, const Rows& rows, int64_t columns) const {
  multiply_strip({.a = tile.a + rows.offsets[0] + shape_.taps[0],
                  .a_stride = shape_.rows[0].stride,
                  .rows = rows.tile_starts[rows.tiles],
                  .depth = tile.depth,
                  .b = tile.b,
                  .columns = columns,
                  .is_streamed = overflows_cache(panels_.size()),
                  .c = tile.c,
                  .c_stride = tile.c_stride,
                  .resumes = tile.resumes,
                  .finish = tile.finishes ? tile.finish : Finish()});
}

void Gemm::run_panel(const Arguments& arguments, const Rows& rows, int64_t product,
                     int64_t panel) const {
  const int64_t width = panels_.width_of(panel);
  const bool side_by_side = shape_.side_by_side;
  const Region region{rows.first + (side_by_side ? 0 : product * rows_),
                      rows.tile_starts[rows.tiles],
                      panel * panels_.width + (side_by_side ? product * shape_.columns : 0),
                      panels_.columns_in(panel)};
  const float* a = arguments.a + offset_of(shape_.a_matrices, product);

  Tile tile;
  tile.b =
      arguments.b + offset_of(shape_.b_matrices, product) * panels_.size() + panels_.offset(panel);
  tile.c_stride = shape_.columns * (side_by_side ? products_ : 1) + shape_.c_gap;
  tile.c = arguments.c + region.row * tile.c_stride + region.column;
  tile.last_lanes = region.columns - width + panels_.lanes;
  tile.finish = arguments.finish.from(region.row * tile.c_stride, region.column);
  for (const Slab& slab : slabs_) {
    tile.a = a + slab.start;
    tile.taps = slab.taps;
    tile.depth = slab.depth;
    tile.resumes = &slab != &slabs_.front();
    tile.finishes = &slab == &slabs_.back();
    if (has_even_rows()) {
      run_strip(tile, rows, region.columns);
    } else {
      run_tiles(tile, rows, width, slab);
    }
    tile.b += slab.taps * slab.depth * width;
  }
  arguments.epilogue.run(arguments.c, region);
}

bool Gemm::has_even_rows() const {
  return shape_.rows.size() == 1 && shape_.taps.size() == 1 && inside_.empty() && !shape_.half_sums;
}

void Gemm::run_task(const Arguments& arguments, int64_t task) const {
  const int64_t column_block = task % column_blocks_;
  const int64_t product = task / column_blocks_ / row_blocks_;
  const Rows rows = rows_of(task / column_blocks_ % row_blocks_);
  const int64_t end = (column_block + 1) * panels_.count() / column_blocks_;
  for (int64_t panel = column_block * panels_.count() / column_blocks_; panel < end; ++panel) {
    run_panel(arguments, rows, product, panel);
  }
}

void Gemm::run(const Arguments& arguments, ThreadPool& pool) const {
  pool.parallel_for(products_ * row_blocks_ * column_blocks_,
                    [&](int64_t task, int /*thread*/) { run_task(arguments, task); });
}

}  // namespace plumb
