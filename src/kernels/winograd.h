#pragma once

// 3x3 convolution by Winograd's method, which needs 2.25 or 4 times fewer multiplications than the
// direct one, and 1.8 or 4 times the memory for its weights.
//
// Tiles of 2x2 results are as accurate as the direct method, and tiles of 4x4 lose about 7 dB. A
// very sparse map spoils many tiles (see Winograd), and can then be slower than the direct method.
// A profile counts the direct method's multiplications, so the rate that it shows can pass the
// processor's limit.

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "kernels/panels.h"
#include "kernels/pointwise.h"
#include "kernels/winograd_transforms.h"

namespace plumb {

/// A 3x3 convolution in one group, without stride or dilation. The image's channels are contiguous,
/// and so are the result's, whose pixels are evenly spaced.
struct WinogradShape {
  struct Axis {
    Extent input;
    int64_t output = 0;
    int64_t pad = 0;  ///< Before the first element.
  };

  Extent images;
  Axis height;
  Axis width;
  int64_t channels = 0;
  int64_t filters = 0;
  int64_t gap = 0;  ///< From the end of one pixel of the result to the start of the next.

  int64_t tiles(int64_t tile) const {
    return images.size * divide_up(height.output, tile) * divide_up(width.output, tile);
  }
};

/// The side of the quickest tile, or nothing if direct convolution is about as quick. The number of
/// threads has no say, since the choice shows in the last places of the results.
std::optional<int64_t> best_winograd_tile(const WinogradShape& shape);

/// Transformed weights lie by block of filters, then point, then panel: the order of their use.
struct WinogradWeights {
  WinogradWeights(const WinogradShape& shape, int64_t side);

  int64_t tile;
  int64_t channels;
  int64_t filters;
  Panels block;  ///< Of one point. The last block may be narrower.

  int64_t points() const { return (tile + 2) * (tile + 2); }
  int64_t blocks() const { return divide_up(filters, block.columns); }
  int64_t offset(int64_t index) const { return index * points() * block.size(); }
  int64_t size() const { return points() * channels * round_up(filters, block.lanes); }
  Panels panels(int64_t index) const;

  /// `plain` is dense: by filter, channel and tap.
  void pack(const float* plain, float* packed, ThreadPool& pool) const;
};

/// A tile that the transforms would spoil is computed directly, so NaN, infinity and outsized
/// values reach only the results whose windows hold them. The bits do not depend on the threads.
class Winograd {
 public:
  struct Arguments {
    const float* image = nullptr;
    std::function<const float*()> plain_weights;  ///< Called only for a spoilt tile.
    const float* packed_weights = nullptr;
    float* result = nullptr;
    float* scratch = nullptr;
    Finish finish;
    Epilogue epilogue;
  };

  Winograd(const WinogradShape& shape, int64_t tile, int threads);

  const WinogradWeights& weights() const { return weights_; }
  int64_t scratch_size() const { return threads_ * (memo_size() + working_size()); }

  void run(const Arguments& arguments, ThreadPool& pool) const;

 private:
  static constexpr int64_t kMostTilesInBatch = 96;

  struct Memo;
  class Task;

  void cut_batches();
  static int64_t memo_size();
  int64_t working_size() const;

  WinogradShape shape_;
  WinogradWeights weights_;
  int64_t threads_;
  int64_t batches_ = 1;  // of tiles, which are transformed and multiplied together

  // In the scratch memory, from one tile to the next and from one point to the next.
  int64_t patch_stride_;
  int64_t patch_point_stride_ = 0;
  int64_t product_point_stride_ = 0;

  std::vector<float> zeros_;
};

}  // namespace plumb
