#include "kernels/winograd.h"

#include <bitset>
#include <new>

#include "kernels/caches.h"
#include "kernels/gemm_strip.h"
#include "kernels/gemm_tile.h"

namespace plumb {
namespace {

constexpr int64_t kTaps = 9;
constexpr int64_t kFloatSize = sizeof(float);

/// An odd number of cache lines, so that arrays this far apart do not compete for the same sets.
int64_t staggered(int64_t floats) {
  return (divide_up(floats, kLineFloats) | 1) * kLineFloats;
}

}  // namespace

/// Which patches a thread's scratch memory holds. Its next task most often wants the same.
struct Winograd::Memo {
  int64_t batch = -1;
  std::bitset<kMostTilesInBatch> is_direct;
};

/// One batch of tiles times one block of filters.
class Winograd::Task {
 public:
  Task(const Winograd& owner, const Arguments& arguments, int64_t task, int thread)
      : owner_(owner),
        shape_(owner.shape_),
        weights_(owner.weights_),
        arguments_(arguments),
        batch_(task / weights_.blocks()),
        block_(task % weights_.blocks()),
        panels_(weights_.panels(block_)),
        first_filter_(block_ * weights_.block.columns),
        first_tile_(batch_ * shape_.tiles(weights_.tile) / owner.batches_),
        tiles_((batch_ + 1) * shape_.tiles(weights_.tile) / owner.batches_ - first_tile_),
        memo_(*std::launder(reinterpret_cast<Memo*>(arguments.scratch + thread * memo_size()))),
        patches_(arguments.scratch + owner.threads_ * memo_size() + thread * owner.working_size()),
        products_(patches_ + weights_.points() * owner.patch_point_stride_) {}

  void run() {
    if (memo_.batch != batch_) {
      transform_patches();
    }
    multiply();
    for (int64_t i = 0; i < tiles_; ++i) {
      const Place place = place_of(i);
      if (memo_.is_direct[static_cast<size_t>(i)]) {
        convolve_directly(patch_at(place), results_at(place));
      } else {
        transform_products(products_ + i * product_stride(), owner_.product_point_stride_,
                           results_at(place));
      }
    }
    run_epilogue();
  }

 private:
  /// A tile's first result, and how much of it lies inside the result.
  struct Place {
    int64_t image;
    int64_t y;
    int64_t x;
    int64_t rows;
    int64_t columns;
  };

  int64_t product_stride() const { return round_up(panels_.columns, panels_.lanes); }

  Place place_of(int64_t index) const {
    const int64_t tile = weights_.tile;
    const int64_t across = divide_up(shape_.width.output, tile);
    const int64_t down = divide_up(shape_.height.output, tile);
    const int64_t band = (first_tile_ + index) / across;
    const int64_t y = band % down * tile;
    const int64_t x = (first_tile_ + index) % across * tile;
    return {band / down, y, x, std::min(tile, shape_.height.output - y),
            std::min(tile, shape_.width.output - x)};
  }

  int64_t pixel_of(const Place& place) const {
    return (place.image * shape_.height.output + place.y) * shape_.width.output + place.x;
  }

  WinogradPatch patch_at(const Place& place) const {
    const Extent lines = shape_.height.input;
    const Extent pixels = shape_.width.input;
    const float* image = arguments_.image + place.image * shape_.images.stride;
    WinogradPatch patch{weights_.tile, shape_.channels, {}, place.rows, place.columns};
    for (int64_t row = 0; row < weights_.tile + 2; ++row) {
      const int64_t y = place.y + row - shape_.height.pad;
      for (int64_t column = 0; column < weights_.tile + 2; ++column) {
        const int64_t x = place.x + column - shape_.width.pad;
        const bool is_inside = y >= 0 && y < lines.size && x >= 0 && x < pixels.size;
        patch.pixels[row][column] =
            is_inside ? image + y * lines.stride + x * pixels.stride : owner_.zeros_.data();
      }
    }
    return patch;
  }

  WinogradResults results_at(const Place& place) const {
    const int64_t pixel_stride = shape_.filters + shape_.gap;
    const int64_t offset = pixel_of(place) * pixel_stride;
    return {.tile = weights_.tile,
            .rows = place.rows,
            .columns = place.columns,
            .channels = panels_.columns,
            .first = arguments_.result + offset + first_filter_,
            .line_stride = shape_.width.output * pixel_stride,
            .pixel_stride = pixel_stride,
            .finish = arguments_.finish.from(offset, first_filter_)};
  }

  void transform_patches() {
    memo_.batch = batch_;
    for (int64_t i = 0; i < tiles_; ++i) {
      memo_.is_direct[static_cast<size_t>(i)] = !transform_patch(
          patch_at(place_of(i)), patches_ + i * owner_.patch_stride_, owner_.patch_point_stride_);
    }
  }

  void multiply() const {
    const float* weights = arguments_.packed_weights + weights_.offset(block_);
    for (int64_t point = 0; point < weights_.points(); ++point) {
      multiply_strips({.a = patches_ + point * owner_.patch_point_stride_,
                       .a_stride = owner_.patch_stride_,
                       .rows = tiles_,
                       .depth = shape_.channels,
                       .b = weights + point * panels_.size(),
                       .is_streamed = overflows_cache(weights_.size()),
                       .c = products_ + point * owner_.product_point_stride_,
                       .c_stride = product_stride()},
                      panels_);
    }
  }

  /// The roles are swapped, so that the weights need no packing: each filter is a row of A, and the
  /// windows are gathered as the columns of B.
  void convolve_directly(const WinogradPatch& patch, const WinogradResults& results) const {
    const int64_t depth = kTaps * shape_.channels;
    const int64_t pixels = results.rows * results.columns;
    const Panels layout = Panels::of(depth, pixels);
    float* windows = products_ + weights_.points() * owner_.product_point_stride_;
    float* sums = windows + layout.size();
    std::fill(windows, sums, 0.0F);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const int64_t panel = pixel / layout.width;
      const int64_t width = layout.width_of(panel);
      float* column = windows + layout.offset(panel) + pixel % layout.width;
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        const float* from =
            patch.pixels[pixel / results.columns + tap / 3][pixel % results.columns + tap % 3];
        for (int64_t channel = 0; channel < shape_.channels; ++channel) {
          column[(channel * kTaps + tap) * width] = from[channel];
        }
      }
    }
    multiply_strips({.a = arguments_.plain_weights() + first_filter_ * depth,
                     .a_stride = depth,
                     .rows = results.channels,
                     .depth = depth,
                     .b = windows,
                     .c = sums,
                     .c_stride = pixels},
                    layout);
    write_finished(sums, results);
  }

  /// `sums` are by filter, and then by pixel.
  static void write_finished(const float* sums, const WinogradResults& results) {
    const Finish& finish = results.finish;
    for (int64_t filter = 0; filter < results.channels; ++filter) {
      for (int64_t y = 0; y < results.rows; ++y) {
        for (int64_t x = 0; x < results.columns; ++x) {
          const int64_t at = y * results.line_stride + x * results.pixel_stride + filter;
          float sum = *sums++;
          sum += finish.bias == nullptr ? 0 : finish.bias[filter];
          sum += finish.residual == nullptr ? 0 : finish.residual[at];
          results.first[at] = std::min(std::max(sum, finish.low), finish.high);
        }
      }
    }
  }

  /// Takes the tiles that lie side by side together.
  void run_epilogue() const {
    for (int64_t i = 0; arguments_.epilogue.pointwise != nullptr && i < tiles_;) {
      const Place place = place_of(i);
      const int64_t pixels = std::min(shape_.width.output - place.x, (tiles_ - i) * weights_.tile);
      for (int64_t row = 0; row < place.rows; ++row) {
        arguments_.epilogue.run(arguments_.result, {pixel_of(place) + row * shape_.width.output,
                                                    pixels, first_filter_, panels_.columns});
      }
      i += divide_up(pixels, weights_.tile);
    }
  }

  const Winograd& owner_;
  const WinogradShape& shape_;
  const WinogradWeights& weights_;
  const Arguments& arguments_;
  int64_t batch_;
  int64_t block_;
  Panels panels_;
  int64_t first_filter_;
  int64_t first_tile_;
  int64_t tiles_;
  Memo& memo_;
  float* patches_;   // by point, tile and channel
  float* products_;  // by point, tile and filter
};

Winograd::Winograd(const WinogradShape& shape, int64_t tile, int threads)
    : shape_(shape),
      weights_(shape, tile),
      threads_(threads),
      patch_stride_(round_up(shape.channels, weights_.block.lanes)),
      zeros_(static_cast<size_t>(shape.channels)) {
  cut_batches();
  const int64_t tiles = divide_up(shape.tiles(tile), batches_);
  patch_point_stride_ = staggered(tiles * patch_stride_);
  product_point_stride_ = staggered(tiles * round_up(weights_.block.columns, weights_.block.lanes));
}

/// A batch's patches and products should stay in the cache. But every batch reads all the weights,
/// so if those do not stay there too, it must be tall enough to cover the time that they take.
void Winograd::cut_batches() {
  const Panels& block = weights_.block;
  const int64_t cache = second_level_cache_bytes() / kFloatSize;
  const int64_t rows = tile_kernels(false).most_rows[block.width / block.lanes];
  const int64_t fitting = cache / 2 / (weights_.points() * (patch_stride_ + block.columns));
  const int64_t covering = std::max(4 * rows, 3 * block.lanes);  // wider vectors need more rows
  const int64_t fewest = overflows_cache(weights_.size()) ? covering : 2 * rows;
  const int64_t most = std::min(std::max(fitting, fewest), kMostTilesInBatch) / rows * rows;
  const int64_t tiles = shape_.tiles(weights_.tile);
  batches_ = divide_up(tiles, most);
  // With only a few long tasks, their number must divide evenly among the threads.
  if (batches_ * weights_.blocks() % threads_ != 0 && batches_ < 4 * threads_) {
    batches_ = std::min(round_up(batches_, threads_), std::max(batches_, tiles / rows));
  }
}

int64_t Winograd::memo_size() {
  return floats_in_whole_lines(sizeof(Memo));
}

int64_t Winograd::working_size() const {
  constexpr int64_t kMostPixels = kLargestWinogradTile * kLargestWinogradTile;
  const int64_t direct = kMostPixels * (kTaps * shape_.channels + weights_.block.columns);
  return weights_.points() * (patch_point_stride_ + product_point_stride_) + direct;
}

void Winograd::run(const Arguments& arguments, ThreadPool& pool) const {
  for (int64_t thread = 0; thread < threads_; ++thread) {
    new (arguments.scratch + thread * memo_size()) Memo();
  }
  pool.parallel_for(batches_ * weights_.blocks(),
                    [&](int64_t task, int thread) { Task(*this, arguments, task, thread).run(); });
}

}  // namespace plumb
