// 3x3 convolutions of float32 by Winograd's method, in tiles of 2x2 results. Larger tiles would
// save more products, but mix each result with values from outside its window.

#include <algorithm>
#include <array>

#include "engine/vulkan/lower.h"
#include "engine/weight_cache.h"
#include "kernels/parallel.h"

namespace plumb::vulkan {
namespace {

constexpr int64_t kPoints = 16;

// With fewer, the transforms and the larger weights cost more than the products save.
constexpr int64_t kFewestChannels = 32;
constexpr int64_t kFewestTiles = 16;

/// A result that is not finite is computed again by one thread.
constexpr int64_t kMostChannels = 1024;

std::array<double, 4> filter_points(double first, double second, double third) {
  return {first, (first + second + third) / 2, (first - second + third) / 2, third};
}

/// From filters x channels x 3 x 3, densely, to points x filters x channels.
Tensor transformed_filters(std::span<const float> taps) {
  const size_t count = taps.size() / 9;
  Tensor result = Tensor::uninitialized(DType::Float32, {kPoints * static_cast<int64_t>(count)});
  const std::span<float> points = result.mutable_values<float>();
  for (size_t i = 0; i < count; ++i) {
    const float* g = &taps[9 * i];
    const std::array lines = {filter_points(g[0], g[1], g[2]), filter_points(g[3], g[4], g[5]),
                              filter_points(g[6], g[7], g[8])};
    for (size_t x = 0; x < 4; ++x) {
      const std::array<double, 4> column = filter_points(lines[0][x], lines[1][x], lines[2][x]);
      for (size_t y = 0; y < 4; ++y) {
        points[(4 * y + x) * count + i] = static_cast<float>(column[y]);
      }
    }
  }
  return result;
}

View filter_points_of(PlanBuilder& builder, const View& weights) {
  const View dense = builder.dense(weights);
  const Constant source = builder.constant_of(dense);
  const auto make = [source, dense](ThreadPool& pool) {
    const Tensor all = source.get_in_passing(pool).converted(DType::Float32);
    return transformed_filters(all.values<float>().subspan(dense.offset, dense.size()));
  };
  const Shape shape = {kPoints, weights.shape[0], weights.shape[1]};
  return builder.constant(builder.weights().derive({{source},
                                                    WeightCache::Form::FilterPoints,
                                                    {dense.offset, dense.size()},
                                                    DType::Float32,
                                                    element_count(shape),
                                                    make},
                                                   builder.pool()),
                          shape);
}

bool suits_winograd(const Site& site, const Conv& conv, const Window& window, int64_t tiles) {
  const View weights = site.lowering.view(site.head().inputs[1]);
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const auto [fewest, most] = std::minmax(weights.shape[0], weights.shape[1]);
  const auto bytes = static_cast<size_t>(kPoints * std::max(tiles, fewest) * most) * sizeof(float);
  return conv.groups() == 1 && conv.spec().accumulator == DType::Float32 && window.size() == 2 &&
         std::ranges::all_of(window, is_plain) && window_arguments(window) &&
         tiles >= kFewestTiles && fewest >= kFewestChannels && weights.shape[1] <= kMostChannels &&
         site.builder.is_constant(weights) && site.builder.can_bind(bytes);
}

}  // namespace

bool emit_winograd(const Site& site, const Conv& conv, const Epilogue& epilogue) {
  DeviceBuilder& builder = site.builder;
  const Shape& shape = site.result().shape;
  const View weights = site.lowering.view(site.head().inputs[1]);
  const Window window = conv.window(site.trace().shape(site.head().inputs[0]), weights.shape);
  const int64_t tiles =
      shape[0] * divide_up(window.front().output, 2) * divide_up(window.back().output, 2);
  if (!site.lowering.may_use_winograd || !suits_winograd(site, conv, window, tiles)) {
    return false;
  }
  const Walk walk{shape, channels_last(shape.size())};
  const Matrix image{site.input(0).permuted(walk.order)};
  const auto transform = [&](bool is_inverse, std::vector<Matrix> operands) {
    Launch launch{.shader = "winograd",
                  .kernel = "winograd transform",
                  .constants = {is_inverse ? 1 : 0},
                  .arguments = window_arguments(window).value(),
                  .operands = std::move(operands)};
    const int64_t columns = launch.operands[0].columns();
    launch.arguments.insert(launch.arguments.end(), {tiles, columns, image.columns()});
    launch.cover(tiles, columns);
    return launch;
  };
  const View points = builder.allocate(DType::Float32, {kPoints, tiles, image.columns()});
  builder.launch(transform(false, {{points}, image}));
  const View products = builder.allocate(DType::Float32, {kPoints, tiles, shape[1]});
  emit_stacked_product(site, "winograd 2x2", points, filter_points_of(builder, weights), products);
  Launch inverse = transform(
      true, {walk(site.allocate_image()), image, {products}, {weights.permuted({2, 3, 1, 0})}});
  FormulaWriter formula(inverse, walk);
  epilogue(formula);
  builder.launch(std::move(inverse));
  return true;
}

}  // namespace plumb::vulkan
