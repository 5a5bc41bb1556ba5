// Max and average pools whose window slides.

#include <algorithm>

#include "engine/cpu/products.h"
#include "ops/nn/pool.h"

namespace plumb {
namespace {

/// A large window whose places overlap is taken along its lines, and then down its columns. What
/// lies between is never larger than the image.
std::vector<Window> passes_of_maximum(const Window& window) {
  constexpr int64_t kLeastSide = 5;
  const auto is_long = [](const WindowAxis& axis) {
    return axis.kernel >= kLeastSide * axis.stride;
  };
  if (window.size() != 2 || !std::ranges::all_of(window, is_long) ||
      window[1].output > window[1].input) {
    return {window};
  }
  const auto untouched = [](int64_t size) { return WindowAxis{.input = size, .output = size}; };
  return {{untouched(window[0].input), window[1]}, {window[0], untouched(window[1].output)}};
}

View pooled(PlanBuilder& builder, const Pool& pool, const Window& window, const View& image) {
  const bool is_max = pool.kind() == PoolKind::Max;
  SlidingWindow sliding = sliding_window(
      is_max ? SlidingWindow::Kind::Max : SlidingWindow::Kind::Average, window, image);
  Shape shape = {image.shape[0], image.shape[1]};
  for (size_t i = 0; i < window.size(); ++i) {
    int64_t at = 0;
    for (SlidingAxis::Taps& taps : sliding.axes[3 - window.size() + i].outputs) {
      taps.counted = static_cast<float>(pool.counted_taps(window[i], at++));
    }
    shape.push_back(window[i].output);
  }
  View result = builder.allocate(DType::Float32, shape, channels_last(shape.size()));
  builder.emit(
      "pool", {image, result}, [sliding = std::move(sliding)](const StepArguments& arguments) {
        sliding.run({.input = arguments.floats(0), .output = arguments.floats(1)}, arguments.pool);
      });
  return result;
}

}  // namespace

bool lower_pool(Lowering& lowering, const Trace::Step& step) {
  const auto* pool = op_of<Pool>(step);
  if (pool == nullptr || pool->kind() == PoolKind::Lp) {
    return false;
  }
  const bool is_max = pool->kind() == PoolKind::Max;
  const Shape& shape = lowering.trace.shape(step.inputs[0]);
  if (pool->is_global()) {
    return lower_global_pool(lowering, step, is_max);
  }
  const Window window = pool->window(shape);
  if (window.size() > 3 || (!is_max && sums_narrowly(step))) {
    return false;
  }
  View result = with_contiguous_channels(lowering.builder, lowering.view(step.inputs[0]));
  for (const Window& pass : is_max ? passes_of_maximum(window) : std::vector<Window>{window}) {
    result = pooled(lowering.builder, *pool, pass, result);
  }
  if (!is_max) {
    lowering.builder.round(result, lowering.trace.dtype(step.outputs[0]));
  }
  lowering.define(step.outputs[0], result);
  return true;
}

}  // namespace plumb
