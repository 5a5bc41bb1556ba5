#include "formats/tflite/dynamic_range.h"

#include <functional>

#include "formats/draft/formulas.h"

namespace plumb::tflite {
namespace {

constexpr uint8_t kMiddleLevel = 128;

/// real = (level + lowest) * scale, with a `lowest` and a `scale` for each item.
struct RoundedItems {
  ValueId levels;
  ValueId lowest;  ///< kNone if the range is symmetric, and zero lies at the middle level.
  ValueId scale;
};

/// An item is what lies along `axes`.
RoundedItems round_items(Draft& draft, ValueId x, const Shape& axes, bool is_symmetric) {
  constexpr double kLeastScale = 1e-30;  // For an item of zeros.
  const auto extreme = [&](std::string_view reduction, std::string_view with_zero, ValueId of) {
    return with_scalar(draft, with_zero, draft.reduce(reduction, of, axes, /*keeps_axes=*/true), 0);
  };
  const ValueId most = extreme("ReduceMax", "Max", is_symmetric ? draft.apply("Abs", {x}) : x);
  const auto scale_of = [&](ValueId range, double steps) {
    return with_scalar(draft, "Max", with_scalar(draft, "Div", range, steps), kLeastScale);
  };
  const auto levels_of = [&](ValueId steps, uint8_t zero) {
    return draft.quantize(steps, {Tensor::scalar(1.0F), Tensor::scalar(zero)});
  };
  if (is_symmetric) {
    const ValueId scale = scale_of(most, 127);
    return {levels_of(draft.apply("Div", {x, scale}), kMiddleLevel), kNone, scale};
  }
  const ValueId least = extreme("ReduceMin", "Min", x);
  const ValueId scale = scale_of(draft.apply("Sub", {most, least}), 255);
  const ValueId lowest = draft.apply("Round", {draft.apply("Div", {least, scale})});
  return {levels_of(draft.apply("Sub", {draft.apply("Div", {x, scale}), lowest}), 0), lowest,
          scale};
}

/// Runtimes have no zero point for each item, so its part of the sums is added afterwards. That is
/// a multiple of the layer's result for an item of ones, whose sizes are `item`.
ValueId sums_of_reals(Draft& draft, const RoundedItems& x, ValueId item,
                      const std::function<ValueId(ValueId levels, ValueId zero)>& layer) {
  const auto sums_of = [&](ValueId levels, uint8_t zero) {
    return draft.cast(layer(levels, draft.constant(Tensor::scalar(zero))), DType::Float32);
  };
  if (x.lowest == kNone) {
    return draft.apply("Mul", {sums_of(x.levels, kMiddleLevel), x.scale});
  }
  const ValueId ones = draft.apply("Expand", {draft.constant(Tensor::scalar<uint8_t>(1)), item});
  const ValueId sums = sums_of(x.levels, 0);
  const ValueId offsets = draft.apply("Mul", {x.lowest, sums_of(ones, 0)});
  return draft.apply("Mul", {draft.apply("Add", {sums, offsets}), x.scale});
}

}  // namespace

ValueId hybrid_product(Draft& draft, ValueId x, const HybridWeights& weights) {
  const ValueId levels = draft.constant(weights.stored.levels, "levels");
  const ValueId sums =
      sums_of_reals(draft, round_items(draft, x, {-1}, weights.is_input_symmetric),
                    draft.integers({1, draft[levels].size(-2)}), [&](ValueId rows, ValueId zero) {
                      return draft.apply("MatMulInteger", {rows, levels, zero});
                    });
  return draft.apply("Mul", {sums, draft.constant(weights.stored.quantization.scales, "scale")});
}

ValueId hybrid_convolution(Draft& draft, ValueId x, const HybridWeights& weights,
                           const Attributes& attributes) {
  const ValueId levels = draft.constant(weights.stored.levels, "levels");
  const Tensor& listed = weights.stored.quantization.scales;
  const ValueId scales = draft.constant(listed.reshaped({listed.size(), 1, 1}), "scale");
  // ONNX's own way has one range for the whole batch.
  if (draft[x].size(0) == 1 && !weights.is_input_symmetric) {
    const ValueIds input = draft.apply("DynamicQuantizeLinear", {x}, {}, 3);
    const ValueId sums = draft.apply("ConvInteger", {input[0], levels, input[2]}, attributes);
    return draft.apply("Mul",
                       {draft.cast(sums, DType::Float32), draft.apply("Mul", {input[1], scales})});
  }
  const Shape axes = {1, 2, 3};
  const ValueId picture =
      draft.concat({draft.integers({1}), draft.pick(draft.apply("Shape", {x}), axes)});
  const ValueId sums =
      sums_of_reals(draft, round_items(draft, x, axes, weights.is_input_symmetric), picture,
                    [&](ValueId pictures, ValueId zero) {
                      return draft.apply("ConvInteger", {pictures, levels, zero}, attributes);
                    });
  return draft.apply("Mul", {sums, scales});
}

ValueId rounded_pictures(Draft& draft, ValueId x) {
  const RoundedItems items = round_items(draft, x, {1, 2, 3}, /*is_symmetric=*/false);
  const ValueId levels = draft.cast(items.levels, DType::Float32);
  return draft.apply("Mul", {draft.apply("Add", {levels, items.lowest}), items.scale});
}

}  // namespace plumb::tflite
