// Convolutions and matrix products, of floats, levels and blocks of weights.

#include <fmt/core.h>

#include <algorithm>

#include "engine/stored_blocks.h"
#include "engine/vulkan/lower.h"
#include "engine/vulkan/tiling.h"
#include "engine/weight_cache.h"
#include "kernels/parallel.h"
#include "ops/nn/conv.h"

namespace plumb::vulkan {
namespace {

/// So many products of two bytes, less their zero points, add up within int32.
constexpr int64_t kDeepestIntegerSum = INT32_MAX / (UINT8_MAX * UINT8_MAX);

/// A product in the terms of shaders/product.glsl.
struct Problem {
  std::string kernel;
  Matrix left;
  Matrix right;
  Walk walk;      // of the result
  Window window;  // empty if each row of the result reads one row of the left side
  int64_t matrices = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t channels = 1;
  bool is_side_by_side = false;

  int64_t weight_bits = 0;
  int64_t block = 0;
  // The scales and zero points of blocks, or the zero points of levels.
  std::array<Matrix, 2> extras;

  ProductSizes sizes() const {
    return {matrices, rows, columns,
            volume_of(window, &WindowAxis::kernel) * divide_up(channels, 4)};
  }
};

/// Threads fetch along the depth, so a tensor that lies otherwise is first transposed. A few
/// channels, as a picture has, are better read where they are.
View along_depth(DeviceBuilder& builder, const View& view) {
  constexpr int64_t kFewChannels = 4;
  const bool suits = builder.is_constant(view) || view.is_contiguous(view.rank() - 1) ||
                     view.shape.back() <= kFewChannels;
  return suits ? view : builder.dense(view);
}

Problem pose_conv(const Site& site, const Conv& conv) {
  const AxisOrder order = channels_last(site.result().rank());
  const View image = site.input(0);
  const View weights = site.input(1);
  const int64_t channels = weights.shape[1];
  const int64_t filters = weights.shape[0] / conv.groups();
  Problem problem{.kernel = "conv",
                  .left = {along_depth(site.builder, image.permuted(order)), 1, channels},
                  .right = {weights.permuted(order), order.size() - 1, channels},
                  .walk = {site.result().shape, order, 1, filters},
                  .window = conv.window(image.shape, weights.shape),
                  .matrices = conv.groups(),
                  .rows = element_count(site.result().shape) / weights.shape[0],
                  .columns = filters,
                  .channels = channels,
                  .is_side_by_side = true};
  const auto is_trivial = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
  };
  if (std::ranges::all_of(problem.window, is_trivial)) {
    problem.window.clear();
  }
  return problem;
}

/// MatMulNBits may round each block of a row to int8 first.
View rounded_in_blocks(DeviceBuilder& builder, const View& rows, int64_t block) {
  const View blocks = builder.dense(rows).reshaped({rows.size() / block, block}).value();
  const View result = builder.allocate(DType::Float32, blocks.shape);
  builder.launch(rows_launch(builder.adapter(), RowKind::RoundToInt8, "round", {result}, {blocks}));
  return result.reshaped(rows.shape).value();
}

/// Puts the packed form of quantized weights in place of the floats that they stand for.
void use_blocks(DeviceBuilder& builder, const View& matrix, const StoredBlocks& stored,
                Problem& problem) {
  const Packing& packing = stored.packing;
  const auto derive = [&](int64_t part, DType dtype, const Shape& shape, Constant::Make make) {
    return builder.constant(builder.weights().derive({{builder.constant_of(matrix)},
                                                      WeightCache::Form::BlockParts,
                                                      {matrix.strides[0], part},
                                                      dtype,
                                                      element_count(shape),
                                                      std::move(make)},
                                                     builder.pool()),
                            shape);
  };
  const Shape blocks = {packing.columns * packing.blocks()};
  problem.right = {derive(0, DType::UInt8,
                          {packing.columns, packing.bytes_for(packing.blocks() * packing.block)},
                          [stored](ThreadPool& /*pool*/) { return stored.packed_levels(); })};
  const auto scales = [stored](ThreadPool& /*pool*/) {
    return Tensor::vector(stored.scales_by_column());
  };
  const auto zeros = [stored, blocks](ThreadPool& /*pool*/) {
    std::vector<uint8_t> points = stored.zero_points_by_column();
    points.resize(static_cast<size_t>(blocks[0]),
                  static_cast<uint8_t>(stored.packing.middle_level()));
    return Tensor::vector(points);
  };
  problem.extras = {{{derive(1, DType::Float32, blocks, scales), 0},
                     {derive(2, DType::UInt8, blocks, zeros), 0}}};
  problem.weight_bits = packing.bits;
  problem.block = packing.block;
  problem.kernel += fmt::format(" {}-bit", packing.bits);
}

Problem pose_matmul(const Site& site, const Op& product) {
  DeviceBuilder& builder = site.builder;
  View a = site.input(0);
  const View b = site.input(1);
  const MatMulSizes sizes = MatMul::sizes(a.shape, b.shape);
  if (const auto* rounding = dynamic_cast<const RoundedMatMul*>(&product)) {
    a = rounded_in_blocks(builder, a, rounding->block());
  }
  a = along_depth(builder, a.rank() == 1 ? a.with_new_axis(0) : a);
  const View right = along_depth(builder, transposed(b.rank() == 1 ? b.with_new_axis(1) : b));

  // A right side that the whole batch shares only makes the left one taller.
  const bool is_shared = element_count(sizes.b_batch) == 1;
  const int64_t count = element_count(sizes.batch);
  const Shape& shape = site.result().shape;
  Problem problem{.kernel = "matmul",
                  .left = {a.in_batch(sizes.batch)},
                  .right = {is_shared ? right : right.in_batch(sizes.batch)},
                  .walk = {shape, row_major(shape.size()), b.rank() == 1 ? 0U : 1U},
                  .matrices = is_shared ? 1 : count,
                  .rows = is_shared ? count * sizes.m : sizes.m,
                  .columns = sizes.n,
                  .channels = sizes.k};
  if (builder.is_constant(b) && b.rank() == 2) {
    if (const std::optional<StoredBlocks> stored = stored_blocks_of(builder, b)) {
      use_blocks(builder, b, *stored, problem);
    }
  }
  return problem;
}

Launch launch_for(const Problem& problem, const Tiling& tiling, const Matrix& result) {
  Launch launch{
      .shader = tiling.shader,
      .kernel = problem.kernel + (tiling.uses_matrices ? " by matrices" : ""),
      .workgroups = tiling.workgroups,
      .threads = tiling.threads,
      .needs_full_subgroups = tiling.uses_matrices,
      .constants = {problem.window.empty() ? 0 : 1, problem.is_side_by_side ? 1 : 0,
                    problem.channels % 4 != 0 ? 1 : 0, problem.weight_bits},
      .arguments = window_arguments(problem.window).value(),
      .operands = {result, problem.left, problem.right, problem.extras[0], problem.extras[1]}};
  launch.constants.insert(launch.constants.end(), tiling.constants.begin(), tiling.constants.end());
  launch.arguments.insert(
      launch.arguments.end(),
      {problem.matrices, problem.rows, problem.columns, problem.channels,
       problem.sizes().depth_quads, tiling.slices, tiling.slice_quads, problem.block});
  return launch;
}

void emit(const Site& site, const Problem& problem, const Tiling& tiling, const View& result,
          const Epilogue& epilogue) {
  DeviceBuilder& builder = site.builder;
  Walk walk = problem.walk;
  View sums = result;
  if (tiling.slices > 1) {
    walk.shape.insert(walk.shape.begin(), tiling.slices);
    std::ranges::transform(walk.order, walk.order.begin(), [](size_t axis) { return axis + 1; });
    walk.order.insert(walk.order.begin(), 0);
    sums = builder.allocate(DType::Float32, walk.shape, walk.order);
  }
  Launch launch = launch_for(problem, tiling, walk(sums));
  launch.macs = site.trace().macs(site.head());
  if (tiling.slices == 1) {
    FormulaWriter formula(launch, walk);
    epilogue(formula);
  }
  builder.launch(std::move(launch));
  if (tiling.slices > 1) {
    emit_reduction(builder, sums, result.with_new_axis(0), Fold::Sum, epilogue);
  }
}

}  // namespace

View transposed(const View& matrices) {
  AxisOrder order = row_major(matrices.rank());
  std::swap(order.back(), order[order.size() - 2]);
  return matrices.permuted(order);
}

bool is_depthwise(const Conv& conv, const Shape& weights) {
  return conv.groups() > 1 && weights[0] == conv.groups() && weights[1] == 1;
}

bool emit_product(const Site& site, const Op& product, const std::optional<ZeroPoints>& zeros,
                  const Epilogue& epilogue) {
  DeviceBuilder& builder = site.builder;
  const auto* conv = dynamic_cast<const Conv*>(&product);
  Problem problem = conv != nullptr ? pose_conv(site, *conv) : pose_matmul(site, product);
  ProductSizes sizes = problem.sizes();
  if (!window_arguments(problem.window) || !builder.can_bind(problem.right.view) ||
      sizes.depth_quads > (zeros ? kDeepestIntegerSum / 4 : 2 * Launch::kMostTurns)) {
    return false;
  }
  if (zeros) {
    problem.kernel = "integer " + problem.kernel;
    problem.extras = {{{zeros->left, 0}, {zeros->right, 1, problem.walk.run}}};
  }
  const auto is_half = [&](const Matrix& side) {
    return builder.stored_type(side.view) == DType::Float16;
  };
  sizes.is_integer = zeros.has_value();
  sizes.is_half = is_half(problem.left) && is_half(problem.right);
  sizes.has_half_sums = product.spec().accumulator == DType::Float16;
  const Tiling tiling = choose_tiling(builder.adapter(), sizes);
  emit(site, problem, tiling,
       conv != nullptr ? site.allocate_image() : site.allocate_result(problem.walk.order),
       epilogue);
  return true;
}

void emit_stacked_product(const Site& site, std::string kernel, const View& left, const View& right,
                          const View& result) {
  const Problem problem{.kernel = std::move(kernel),
                        .left = {left},
                        .right = {right},
                        .walk = {result.shape, row_major(result.rank())},
                        .matrices = left.shape[0],
                        .rows = left.shape[1],
                        .columns = right.shape[1],
                        .channels = left.shape[2]};
  emit(site, problem, choose_tiling(site.builder.adapter(), problem.sizes()), result,
       [](FormulaWriter& formula) { formula.finish(kArgument); });
}

bool lower_product(const Site& site) {
  const Trace::Step& step = site.head();
  const auto* rounding = op_of<RoundedMatMul>(step);
  if (!is_product(site.trace(), step) ||
      (rounding != nullptr && site.trace().shape(step.inputs[0]).back() % rounding->block() != 0)) {
    return false;
  }
  const auto epilogue = [&](FormulaWriter& formula) {
    const View bias = site.input(2);
    site.finish_with_tail(
        formula,
        bias ? formula.call("add",
                            {kArgument, formula.input(per_channel(bias, site.result().rank()))})
             : kArgument);
  };
  const Shape& weights = site.trace().shape(step.inputs[1]);
  const auto* conv = op_of<Conv>(step);
  if (conv != nullptr && is_depthwise(*conv, weights)) {
    const View image = site.input(0);
    return emit_sliding(
        site,
        {Sliding::kWeighted, "depthwise", conv->window(image.shape, weights), image, site.input(1)},
        epilogue);
  }
  return (conv != nullptr && emit_winograd(site, *conv, epilogue)) ||
         emit_product(site, *step.op, std::nullopt, epilogue);
}

}  // namespace plumb::vulkan
