#include "kernels/integer_winograd.h"

#include <array>

#include "kernels/integer_winograd_transforms.h"
#include "kernels/parallel.h"

namespace plumb {
namespace {

constexpr int64_t kTaps = 9;
constexpr int64_t kTileRows = IntegerBlock::kTileRows;
constexpr int64_t kWidestPanel = 32;
constexpr int64_t kMostTiles = 4 * kTileRows;       // in a task
constexpr int64_t kMostProducts = kMostTiles * 16;  // for one point of a task

constexpr std::array<int32_t, kWidestPanel> kZeros{};

std::array<int, IntegerWinograd::kPatchSide> weight_points(int a, int b, int c) {
  return {6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 6 * c};
}

IntegerScheme scheme_of_points() {
  const IntegerKernels kernels = integer_kernels();
  return {.most_vectors = std::min(kernels.most_vectors, kWidestPanel / kernels.lanes)};
}

}  // namespace

bool IntegerWinograd::pays(const SquareWindows& shape, int64_t filters,
                           const IntegerScheme& direct) {
  if (shape.side != 3 || shape.stride != 1 || size_of(shape.dtype) != 1 ||
      direct.step == IntegerStep::Quads ||
      shape.channels < std::max<int64_t>(2 * integer_kernels().lanes, 8)) {
    return false;
  }
  // All in the time of one product of int16, as measured on AVX2.
  constexpr double kMatchedProduct = 0.8;
  constexpr double kFetchingWeight = 5;  // they are eight times as large, so seldom in a cache
  constexpr double kInputPoint = 6;
  constexpr double kOutputPoint = 10;
  const auto channels = static_cast<double>(shape.channels);
  const auto columns = static_cast<double>(filters);
  const auto tiles = static_cast<double>(shape.images * divide_up(shape.down.output, kTileSide) *
                                         divide_up(shape.across.output, kTileSide));
  const double point = (tiles + kFetchingWeight) * channels * columns +
                       tiles * (kInputPoint * channels + kOutputPoint * columns);
  const auto taps =
      static_cast<double>(kTaps * shape.images * shape.down.output * shape.across.output);
  return tiles > kTileRows &&
         kPoints * point < taps * channels * columns * (direct.takes_quads() ? kMatchedProduct : 1);
}

bool IntegerWinograd::is_exact(std::span<const int16_t> weights, int64_t filters) {
  // A zero point lies among the levels. So a sum is at most 255 times its positive weights, or its
  // negative ones, whichever add up to more.
  constexpr int64_t kLargestTotal = (INT32_MAX / 64) / UINT8_MAX;
  const size_t depth = weights.size() / static_cast<size_t>(filters);
  for (size_t start = 0; start < weights.size(); start += depth) {
    int64_t positive = 0;
    int64_t negative = 0;
    int largest = 0;
    for (const int weight : weights.subspan(start, depth)) {
      positive += std::max(weight, 0);
      negative += std::max(-weight, 0);
      largest = std::max(largest, std::abs(weight));
    }
    if (std::max(positive, negative) > kLargestTotal || largest > INT16_MAX / (12 * 12)) {
      return false;
    }
  }
  return true;
}

std::vector<int16_t> IntegerWinograd::transformed(std::span<const int16_t> weights) {
  std::vector<int16_t> points(weights.size() / kTaps * kPoints);
  for (int64_t index = 0; index < std::ssize(weights) / kTaps; ++index) {
    const int16_t* taps = weights.data() + index * kTaps;
    int16_t* to = points.data() + index * kPoints;
    const auto left = weight_points(taps[0], taps[3], taps[6]);
    const auto middle = weight_points(taps[1], taps[4], taps[7]);
    const auto right = weight_points(taps[2], taps[5], taps[8]);
    for (int64_t row = 0; row < kPatchSide; ++row) {
      for (const int point : weight_points(left[row], middle[row], right[row])) {
        *to++ = static_cast<int16_t>(point);
      }
    }
  }
  return points;
}

IntegerWinograd::IntegerWinograd(const SquareWindows& shape, int64_t filters, Requantization rule)
    : shape_(shape),
      filters_(filters),
      rule_(std::move(rule)),
      scheme_(scheme_of_points()),
      panels_(scheme_, kPoints, shape.channels, filters),
      kernels_(integer_kernels()),
      tiles_down_(divide_up(shape.down.output, kTileSide)),
      tiles_across_(divide_up(shape.across.output, kTileSide)),
      tiles_(shape.images * tiles_down_ * tiles_across_),
      // An odd number of cache lines keeps the planes from competing for the same sets.
      plane_(round_up(round_up(tiles_, kTileRows) * shape.channels, 64) + 32),
      padding_(shape.line_of_zeros()) {}

IntegerMatrices IntegerWinograd::weight_layout() const {
  return {.dtype = DType::Int16,
          .depth = {{kPoints, 1}, {shape_.channels, kPoints}},
          .run_length = shape_.channels,
          .columns = {filters_, shape_.channels * kPoints},
          .zero_points = {0}};
}

void IntegerWinograd::transform(const std::byte* images, int16_t* points, ThreadPool& pool) const {
  const SquareWindows::Axis& down = shape_.down;
  const SquareWindows::Axis& across = shape_.across;
  parallel_runs(pool, tiles_, kPoints * shape_.channels, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const std::byte* image = images + tile / tiles_across_ / tiles_down_ * shape_.image_pitch;
      const int64_t top = tile / tiles_across_ % tiles_down_ * kTileSide - down.padding;
      const int64_t left = tile % tiles_across_ * kTileSide - across.padding;
      WinogradPatch patch;
      auto* pixel = patch.data();
      for (int64_t y = top; y < top + kPatchSide; ++y) {
        const std::byte* line = y >= 0 && y < down.input ? image + y * down.pitch : padding_.data();
        for (int64_t x = left; x < left + kPatchSide; ++x) {
          *pixel++ = x >= 0 && x < across.input ? line + x * across.pitch : padding_.data();
        }
      }
      transform_levels(shape_, patch, points + tile * shape_.channels, plane_);
    }
  });
}

void IntegerWinograd::multiply(const int16_t* points, const int32_t* weights,
                               const IntegerResults& results, ThreadPool& pool) const {
  const int64_t panels = panels_.count();
  const int64_t groups = divide_up(tiles_, kTileRows);
  const int64_t most_tiles = std::min(kMostProducts / panels_.width(panels - 1), kMostTiles);
  const int64_t blocks = divide_up(groups, most_tiles / kTileRows);
  const auto first_tile = [&](int64_t block) {
    return std::min(block * groups / blocks * kTileRows, tiles_);
  };
  pool.parallel_for(blocks * panels, [&](int64_t index, int /*thread*/) {
    const int64_t first = first_tile(index / panels);
    const Task task{first, first_tile(index / panels + 1) - first, index % panels};
    // A tile of rows may write past one point's products, which the next point then overwrites.
    alignas(64) std::array<int32_t, (kPoints + 1) * kMostProducts> products;
    alignas(64) std::array<int32_t, kTileSide * kTileSide * kMostProducts> sums;
    add_products(task, points, weights, products.data());
    transform_products(products.data(), task.tiles, panels_.width(task.panel), sums.data());
    write_results(task, sums.data(), results);
  });
}

void IntegerWinograd::add_products(const Task& task, const int16_t* points, const int32_t* weights,
                                   int32_t* products) const {
  std::array<int64_t, kMostTiles> offsets;
  for (int64_t row = 0; row < kMostTiles; ++row) {
    offsets[row] = (task.first_tile + row) * shape_.channels * int64_t{sizeof(int16_t)};
  }
  const int64_t width = panels_.width(task.panel);
  const IntegerKernel kernel = kernels_.find(scheme_.step, width / kernels_.lanes);
  const IntegerRun run{0, panels_.steps_per_run()};
  const int64_t length = run.steps * width;
  IntegerBlock block{.row_offsets = offsets.data(),
                     .rows = task.tiles,
                     .runs = {&run, 1},
                     .weights = weights + panels_.start(task.panel, 0),
                     .steps = run.steps,
                     .start = kZeros.data()};
  for (int64_t point = 0; point < kPoints; ++point) {
    const int32_t* next = block.weights + length;
    block.input = reinterpret_cast<const std::byte*>(points + point * plane_);
    block.sums = products + point * task.tiles * width;
    block.upcoming = {next, static_cast<size_t>(std::min(length, weights + panels_.size() - next))};
    kernel(block);
    block.weights = next;
  }
}

/// Tiles that lie side by side are written together, a line at a time.
void IntegerWinograd::write_results(const Task& task, int32_t* sums,
                                    const IntegerResults& results) const {
  const int64_t width = panels_.width(task.panel);
  const int64_t column = panels_.first_column(task.panel);
  for (int64_t done = 0; done < task.tiles;) {
    const int64_t tile = task.first_tile + done;
    const int64_t count = std::min(tiles_across_ - tile % tiles_across_, task.tiles - done);
    const int64_t image = tile / tiles_across_ / tiles_down_;
    const int64_t top = tile / tiles_across_ % tiles_down_ * kTileSide;
    const int64_t left = tile % tiles_across_ * kTileSide;
    for (int64_t line = 0; line < std::min(kTileSide, shape_.down.output - top); ++line) {
      const int64_t pixel = (image * shape_.down.output + top + line) * shape_.across.output + left;
      const Region region{pixel, std::min(count * kTileSide, shape_.across.output - left), column,
                          std::min(width, filters_ - column)};
      int32_t* part = sums + (line * task.tiles + done) * kTileSide * width;
      const SumBlock place = results.place(rule_, region, filters_, part, width);
      requantize(rule_, part, place);
      results.finish(region, place);
    }
    done += count;
  }
}

}  // namespace plumb
