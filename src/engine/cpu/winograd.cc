#include "kernels/winograd.h"

#include "engine/arena.h"
#include "engine/cpu/products.h"
#include "engine/weight_cache.h"
#include "kernels/statistics.h"
#include "ops/nn/conv.h"

namespace plumb {
namespace {

bool is_plain_3x3(const WindowAxis& axis) {
  return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.pad_begin <= 1 &&
         axis.pad_end <= 1;
}

bool are_moderate(PlanBuilder& builder, const View& weights) {
  const Constant source = builder.constant_of(weights);
  const auto make = [source, weights](ThreadPool& pool) {
    const Tensor floats = source.get_in_passing(pool);
    const ValueSummary summary = summarize(floats.values<float>().data() + weights.offset,
                                           static_cast<size_t>(weights.size()));
    return Tensor::scalar(summary.nans + summary.infinities == 0 &&
                          std::max(-summary.min, summary.max) <= kLargestWinogradWeight);
  };
  const Constant answer = builder.weights().derive({{source},
                                                    WeightCache::Form::IsModerate,
                                                    {weights.offset, weights.size()},
                                                    DType::Bool,
                                                    1,
                                                    make},
                                                   builder.pool());
  return answer.get(builder.pool()).values<bool>()[0];
}

View transformed(PlanBuilder& builder, const View& weights, const WinogradWeights& layout) {
  const Constant source = builder.constant_of(weights);
  const auto make = [source, offset = weights.offset, layout](ThreadPool& pool) {
    const Tensor floats = source.get_in_passing(pool);
    const auto block = allocate_block(static_cast<size_t>(layout.size()) * sizeof(float));
    Tensor made = Tensor::borrow(DType::Float32, {layout.size()}, block.get(), block);
    layout.pack(floats.values<float>().data() + offset, made.mutable_values<float>().data(), pool);
    return made;
  };
  std::vector<int64_t> details = {weights.offset, layout.tile,        layout.channels,
                                  layout.filters, layout.block.lanes, layout.block.width};
  const Constant result = builder.weights().derive({{source},
                                                    WeightCache::Form::Winograd,
                                                    std::move(details),
                                                    DType::Float32,
                                                    layout.size(),
                                                    make},
                                                   builder.pool());
  return builder.constant(result, {layout.size()});
}

WinogradShape shape_of(const View& image, const Window& window, int64_t filters) {
  return {.images = image.extent(0),
          .height = {image.extent(2), window[0].output, window[0].pad_begin},
          .width = {image.extent(3), window[1].output, window[1].pad_begin},
          .channels = image.shape[1],
          .filters = filters};
}

}  // namespace

bool lower_winograd(Lowering& lowering, const Group& group) {
  PlanBuilder& builder = lowering.builder;
  const Trace::Step& step = *group.head;
  const Conv& conv = *op_of<Conv>(step);
  View image = lowering.view(step.inputs[0]);
  View weights = lowering.view(step.inputs[1]);
  const Window window = conv.window(image.shape, weights.shape);
  if (!lowering.may_use_winograd || conv.groups() > 1 || window.size() != 2 ||
      !is_plain_3x3(window[0]) || !is_plain_3x3(window[1]) || !builder.is_constant(weights) ||
      builder.constant_of(weights).dtype() != DType::Float32) {
    return false;
  }
  const int64_t filters = weights.shape[0];
  const std::optional<int64_t> tile = best_winograd_tile(shape_of(image, window, filters));
  if (!tile) {
    return false;
  }
  weights = builder.dense(weights);
  if (!are_moderate(builder, weights)) {
    return false;
  }
  image = with_contiguous_channels(builder, image);
  const ProductResult result = conv_result_with_gaps(lowering, group);
  WinogradShape shape = shape_of(image, window, filters);
  shape.gap = result.gap;
  Winograd winograd(shape, *tile, builder.threads());
  // Only a spoilt tile needs the plain weights, so those that are still in their file stay there.
  const Tensor given = builder.constant_of(weights).given();
  std::vector<View> operands = {image, given ? View() : weights,
                                transformed(builder, weights, winograd.weights()), result.view,
                                builder.allocate(DType::Float32, {winograd.scratch_size()})};
  Tail tail(lowering, group, result, operands);
  auto run = [winograd = std::move(winograd), plain = given ? builder.tensor_of(weights) : given,
              tail = std::move(tail)](const StepArguments& arguments) {
    const auto plain_weights = [&] {
      return plain ? plain.values<float>().data() : arguments.floats(1);
    };
    winograd.run({arguments.floats(0), plain_weights, arguments.floats(2), arguments.floats(3),
                  arguments.floats(4), tail.finish(arguments), tail.epilogue(arguments)},
                 arguments.pool);
  };
  builder.emit(*tile == 2 ? "winograd 2x2" : "winograd 4x4", operands, std::move(run),
               lowering.trace.macs(step));
  return true;
}

}  // namespace plumb
