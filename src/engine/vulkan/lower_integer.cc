// The integer operators. Their sums are exact, and formulas repeat the float32 steps of
// kernels/requantization.h, so they give the CPU's bits.

#include "engine/vulkan/lower.h"
#include "ops/nn/conv.h"
#include "ops/quantized/integer_ops.h"

namespace plumb::vulkan {
namespace {

/// Whether float32 holds every sum of so many terms, each a product of levels with so many bits.
bool is_exact_in_floats(int64_t terms, int bits) {
  constexpr int kExactBits = 24;
  return bits <= kExactBits && terms <= int64_t{1} << (kExactBits - bits);
}

Value to_levels(FormulaWriter& formula, Value x, DType dtype, int32_t zero_point) {
  return dtype == DType::Float32
             ? x
             : formula.call("add", {formula.call("round", {x}), formula.number(zero_point)});
}

/// With `rank`, the channels are those of an image. Otherwise they are the last axis.
Value requantized(DeviceBuilder& builder, FormulaWriter& formula, const Requantization& rule,
                  Value sum, size_t rank = 0) {
  const auto of_channel = [&](const std::vector<float>& values) {
    return formula.input(per_channel(builder.constant(Tensor::vector(values)), rank));
  };
  const Value scaled =
      formula.call("fma", {sum, of_channel(rule.multipliers), of_channel(rule.biases)});
  const Value bounded =
      formula.call("bound", {scaled, formula.number(rule.floor), of_channel(rule.ceilings)});
  return to_levels(formula, bounded, rule.dtype, rule.zero_point);
}

ZeroPoints zero_points(DeviceBuilder& builder, const View& late, int32_t left,
                       const std::vector<int32_t>& right, int64_t channels) {
  return {late ? late.reshaped({}).value() : builder.constant(Tensor::scalar(left)),
          builder.constant(Tensor::vector(right)).broadcast_to({channels})};
}

bool lower_layer(const Site& site, const IntegerLayer::Parameters& layer) {
  const View input = site.input(0);
  const View weights = site.input(1);
  const auto* conv = dynamic_cast<const Conv*>(layer.product.get());
  const ZeroPoints zeros =
      zero_points(site.builder, site.input(2), layer.input_zero, layer.weight_zeros,
                  conv != nullptr ? weights.shape.front() : weights.shape.back());
  const auto epilogue = [&](FormulaWriter& formula) {
    const size_t rank = conv != nullptr ? input.rank() : 0;
    site.finish_with_tail(formula, requantized(site.builder, formula, layer.rule, kArgument, rank));
  };
  if (conv != nullptr && is_depthwise(*conv, weights.shape) &&
      is_exact_in_floats(weights.size() / conv->groups(),
                         bits_of(input.dtype) + bits_of(weights.dtype))) {
    return emit_sliding(site,
                        {Sliding::kWeighted, "integer depthwise",
                         conv->window(input.shape, weights.shape), input, weights, zeros},
                        epilogue);
  }
  return size_of(input.dtype) == 1 && size_of(weights.dtype) == 1 &&
         emit_product(site, *layer.product, zeros, epilogue);
}

bool lower_level_pool(const Site& site, const IntegerPool& op) {
  const IntegerPool::Parameters& pooling = op.parameters();
  const View image = site.input(0);
  const Window window = pooling.pool->window(image.shape);
  const int64_t taps = volume_of(window, &WindowAxis::kernel);
  if (!op.is_max() && !is_exact_in_floats(taps, bits_of(image.dtype))) {
    return false;
  }
  const bool is_global = pooling.pool->is_global() && can_reduce(taps);
  const auto epilogue = [&](FormulaWriter& formula) {
    if (op.is_max()) {
      formula.finish(kArgument);
      return;
    }
    const auto unsubtracted = static_cast<double>(is_global ? taps * pooling.input_zero : 0);
    const Value sum = formula.call("sub", {kArgument, formula.number(unsubtracted)});
    formula.finish(requantized(site.builder, formula, pooling.rule, sum, image.rank()));
  };
  if (is_global) {
    emit_reduction(site.builder, image, site.allocate_result(image.order()),
                   op.is_max() ? Fold::Max : Fold::Sum, epilogue);
    return true;
  }
  Sliding sliding{op.is_max() ? Sliding::kMax : Sliding::kSum, "integer pool", window, image};
  if (!op.is_max()) {
    sliding.zeros = zero_points(site.builder, {}, pooling.input_zero, {0}, image.shape[1]);
  }
  return emit_sliding(site, sliding, epilogue);
}

void emit_formula(const Site& site, std::string kernel, const std::vector<View>& sources,
                  const std::function<Value(FormulaWriter&)>& write) {
  const View result = site.allocate_result(sources.front().order());
  site.builder.launch(pointwise_launch(std::move(kernel), result, sources, write));
}

void lower_sum(const Site& site, const QuantizedSum& sum) {
  emit_formula(site, "integer add", {site.input(0), site.input(1)}, [&](FormulaWriter& formula) {
    const auto steps = [&](size_t i) {
      return formula.call(
          "sub", {formula.input(site.input(i)), formula.number(sum.addends[i].zero_point)});
    };
    const Value second = formula.call("mul", {steps(1), formula.number(sum.addends[1].multiplier)});
    const Value total =
        formula.call("fma", {steps(0), formula.number(sum.addends[0].multiplier), second});
    return to_levels(
        formula,
        formula.call("bound", {total, formula.number(sum.floor), formula.number(sum.ceiling)}),
        sum.dtype, sum.zero_point);
  });
}

/// The table is in the order of the levels' bits, so negative ones are in its second half.
void lower_table(const Site& site) {
  const View table = site.input(1);
  emit_formula(site, "integer table", {site.input(0)}, [&](FormulaWriter& formula) {
    const Value level = formula.input(site.input(0));
    const Value wrapped =
        formula.call("add", {level, formula.number(static_cast<double>(table.size()))});
    return formula.lookup(
        table,
        formula.call("where", {formula.call("less", {level, formula.number(0)}), wrapped, level}));
  });
}

}  // namespace

bool lower_integer(const Site& site) {
  if (const auto* layer = op_of<IntegerLayer>(site.head())) {
    return lower_layer(site, layer->parameters());
  }
  if (const auto* pool = op_of<IntegerPool>(site.head())) {
    return lower_level_pool(site, *pool);
  }
  if (const auto* add = op_of<IntegerAdd>(site.head())) {
    lower_sum(site, add->sum());
    return true;
  }
  if (op_of<IntegerTable>(site.head()) == nullptr) {
    return false;
  }
  lower_table(site);
  return true;
}

}  // namespace plumb::vulkan
