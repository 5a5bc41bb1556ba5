// Depthwise convolutions and pools.

#include <algorithm>

#include "engine/vulkan/lower.h"
#include "ops/nn/pool.h"

namespace plumb::vulkan {
namespace {

constexpr size_t kMostWindowAxes = 3;

}  // namespace

std::optional<std::vector<int64_t>> window_arguments(const Window& window) {
  const auto is_vast = [](const WindowAxis& axis) {
    return std::max({axis.stride, axis.dilation, axis.pad_begin,
                     axis.position(axis.output - 1, axis.kernel - 1) + axis.pad_begin}) >
           INT32_MAX / 2;
  };
  if (window.size() > kMostWindowAxes || std::ranges::any_of(window, is_vast)) {
    return std::nullopt;
  }
  std::vector<int64_t> fields;
  for (const auto field : {&WindowAxis::input, &WindowAxis::output, &WindowAxis::kernel,
                           &WindowAxis::stride, &WindowAxis::dilation, &WindowAxis::pad_begin}) {
    for (size_t i = 0; i <= kMostWindowAxes; ++i) {
      fields.push_back((i < window.size() ? window[window.size() - 1 - i] : WindowAxis()).*field);
    }
  }
  return fields;
}

View per_channel(const View& values, size_t rank) {
  View view = values;
  for (size_t axis = kFirstSpatialAxis; axis < rank; ++axis) {
    view = view.with_new_axis(1);
  }
  return view;
}

bool emit_sliding(const Site& site, const Sliding& sliding, const Epilogue& epilogue) {
  std::optional<std::vector<int64_t>> arguments = window_arguments(sliding.window);
  // A tap may take a turn of all three loops.
  if (!arguments || 2 * volume_of(sliding.window, &WindowAxis::kernel) > Launch::kMostTurns) {
    return false;
  }
  const size_t rank = sliding.image.rank();
  const Walk walk{site.result().shape, channels_last(rank)};
  const Matrix result = walk(site.allocate_image());
  arguments->insert(arguments->end(), {result.rows(), result.columns()});
  Launch launch{
      .shader = "sliding",
      .kernel = sliding.kernel,
      .macs = site.trace().macs(site.head()),
      .constants = {sliding.kind, site.head().op->spec().accumulator == DType::Float16 ? 1 : 0,
                    sliding.zeros ? 1 : 0},
      .arguments = std::move(*arguments),
      .operands = {result, {sliding.image.permuted(walk.order)}, {}, {}, {}}};
  if (sliding.weights) {
    AxisOrder filters_last = row_major(rank);
    std::rotate(filters_last.begin(), filters_last.begin() + 1, filters_last.end());
    launch.operands[2] = {sliding.weights.permuted(filters_last)};
  }
  if (sliding.zeros) {
    launch.operands[3] = {sliding.zeros->left, 0};
    launch.operands[4] = {sliding.zeros->right};
  }
  launch.cover_result();
  FormulaWriter formula(launch, walk);
  epilogue(formula);
  site.builder.launch(std::move(launch));
  return true;
}

bool lower_pool(const Site& site) {
  const auto* pool = op_of<Pool>(site.head());
  if (pool == nullptr || pool->kind() == PoolKind::Lp) {
    return false;
  }
  const bool is_max = pool->kind() == PoolKind::Max;
  const View image = site.input(0);
  const Window window = pool->window(image.shape);
  const auto epilogue = [&](FormulaWriter& formula) {
    const auto divisors = [&] {
      return formula.input(site.builder.constant(pool->divisors(window)));
    };
    site.finish_with_tail(formula,
                          is_max ? kArgument : formula.call("div", {kArgument, divisors()}));
  };
  if (!pool->is_global()) {
    return emit_sliding(site, {is_max ? Sliding::kMax : Sliding::kSum, "pool", window, image},
                        epilogue);
  }
  if (!can_reduce(volume_of(window, &WindowAxis::input))) {
    return false;
  }
  emit_reduction(site.builder, image, site.allocate_result(image.order()),
                 is_max ? Fold::Max : Fold::Sum, epilogue);
  return true;
}

}  // namespace plumb::vulkan
