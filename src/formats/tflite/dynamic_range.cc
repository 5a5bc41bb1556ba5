#include "formats/tflite/dynamic_range.h"

#include <functional>

#include "formats/draft/formulas.h"

namespace plumb::tflite {
namespace {

/// real = (level + lowest) * scale, with a `lowest` and a `scale` for each item.
struct RoundedItems {
  ValueId levels;
  ValueId lowest;
  ValueId scale;
};

/// An item is what lies along `axes`.
RoundedItems round_items(Draft& draft, ValueId x, const Shape& axes, bool is_symmetric) {
  constexpr double kLeastScale = 1e-30;  // For an item of zeros.
  const auto extreme = [&](std::string_view reduction, std::string_view with_zero, ValueId of) {
    return with_scalar(draft, with_zero, draft.reduce(reduction, of, axes, /*keeps_axes=*/true), 0);
  };
  const ValueId most = extreme("ReduceMax", "Max", is_symmetric ? draft.apply("Abs", {x}) : x);
  const ValueId least = is_symmetric ? draft.apply("Neg", {most}) : extreme("ReduceMin", "Min", x);
  const ValueId step =
      with_scalar(draft, "Div", draft.apply("Sub", {most, least}), is_symmetric ? 254 : 255);
  const ValueId scale = with_scalar(draft, "Max", step, kLeastScale);
  const ValueId lowest = draft.apply("Round", {draft.apply("Div", {least, scale})});
  const ValueId levels =
      draft.quantize(draft.apply("Sub", {draft.apply("Div", {x, scale}), lowest}),
                     {Tensor::scalar(1.0F), Tensor::scalar<uint8_t>(0)});
  return {levels, lowest, scale};
}

/// Runtimes have no zero point for each item, so its part of the sums is added afterwards. That is
/// a multiple of the layer's result for an item of ones, whose sizes are `item`.
ValueId sums_of_reals(Draft& draft, const RoundedItems& x, ValueId item,
                      const std::function<ValueId(ValueId)>& layer) {
  const ValueId ones = draft.apply("Expand", {draft.constant(Tensor::scalar<uint8_t>(1)), item});
  const ValueId sums = draft.cast(layer(x.levels), DType::Float32);
  const ValueId offsets = draft.apply("Mul", {x.lowest, draft.cast(layer(ones), DType::Float32)});
  return draft.apply("Mul", {draft.apply("Add", {sums, offsets}), x.scale});
}

}  // namespace

ValueId hybrid_product(Draft& draft, ValueId x, const HybridWeights& weights) {
  const ValueId levels = draft.constant(weights.stored.levels, "levels");
  const ValueId sums =
      sums_of_reals(draft, round_items(draft, x, {-1}, weights.is_input_symmetric),
                    draft.integers({1, draft[levels].size(-2)}), [&](ValueId rows) {
                      return draft.apply("MatMulInteger", {rows, levels});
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
                    [&](ValueId pictures) {
                      return draft.apply("ConvInteger", {pictures, levels}, attributes);
                    });
  return draft.apply("Mul", {sums, scales});
}

ValueId rounded_pictures(Draft& draft, ValueId x) {
  const RoundedItems items = round_items(draft, x, {1, 2, 3}, /*is_symmetric=*/false);
  const ValueId levels = draft.cast(items.levels, DType::Float32);
  return draft.apply("Mul", {draft.apply("Add", {levels, items.lowest}), items.scale});
}

}  // namespace plumb::tflite
