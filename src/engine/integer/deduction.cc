#include "engine/integer/deduction.h"

#include <algorithm>
#include <cmath>

#include "ops/array/gather.h"
#include "ops/array/pad.h"
#include "ops/array/reshape.h"
#include "ops/array/slice.h"
#include "ops/array/transpose.h"
#include "ops/math/pointwise.h"
#include "tensor/low_bit_tensors.h"

namespace plumb::integer {
namespace {

using Kind = PointwiseKind;

constexpr size_t kLongestGroup = 32;

bool is_vector(const Shape& shape) {
  return std::count_if(shape.begin(), shape.end(), [](int64_t size) { return size != 1; }) <= 1;
}

bool is_bounding(Kind kind) {
  return kind == Kind::Relu || kind == Kind::Clip || kind == Kind::Min || kind == Kind::Max;
}

/// Whether the engine moves elements of any type for this step as quickly as it moves floats.
bool moves_any_type(const Trace::Step& step) {
  return op_of<ReshapingOp>(step) != nullptr || op_of<TransposeOp>(step) != nullptr ||
         op_of<SliceOp>(step) != nullptr || op_of<SplitOp>(step) != nullptr ||
         op_of<GatherOp>(step) != nullptr;
}

}  // namespace

const Fact* Deduction::find(Term term) const {
  const auto found = facts_.find(term.index);
  return found == facts_.end() ? nullptr : &found->second;
}

void Deduction::note_copy(Term term, Term copy) {
  originals_[copy.index] = original_of(term);
  if (const Fact* fact = find(term)) {
    facts_[copy.index] = *fact;
  }
}

Term Deduction::original_of(Term term) const {
  const auto found = originals_.find(term.index);
  return found == originals_.end() ? term : found->second;
}

void Deduction::mark_shared(Term term) {
  if (find(term) != nullptr) {
    facts_[term.index].is_shared = true;
  }
}

Tensor Deduction::constant(Term term) const {
  if (!term || !lowering_.is_constant(term)) {
    return {};
  }
  return trace_[term].value ? trace_[term].value
                            : lowering_.builder.tensor_of(lowering_.view(term));
}

const Dequantized* Deduction::levels_of(Term term) const {
  const Fact* fact = find(term);
  return fact != nullptr ? fact->as<Dequantized>() : nullptr;
}

void Deduction::learn_levels(Term term, Dequantized levels) {
  facts_[term.index] = {std::move(levels)};
}

/// Biases, scales and quantized weights must be known before their readers are visited.
void Deduction::fold_if_parameter(const Step& step) {
  const auto is_constant = [&](Term term) { return !term || lowering_.is_constant(term); };
  if ((is_quantize(*step.op) || is_vector(trace_.shape(step.outputs[0]))) &&
      std::all_of(step.inputs.begin(), step.inputs.end(), is_constant)) {
    fold_step(lowering_, step);
  }
}

void Deduction::visit(size_t index) {
  const Step step = trace_.steps()[index];  // a copy, because the trace may grow
  fold_if_parameter(step);
  if (step.inputs.empty() || !has_elements(trace_, step)) {
    return;
  }
  const Dequantized* input = levels_of(step.inputs[0]);
  if (is_dequantize(*step.op)) {
    visit_dequantize(step);
  } else if (is_product(trace_, step)) {
    visit_product(step, index);
  } else if (op_of<PointwiseOp>(step) != nullptr) {
    if (!extends_group(step, index, 0) && !extends_group(step, index, 1) &&
        !is_function(step, index)) {
      is_addition(step, index);
    }
  } else if (op_of<ConcatOp>(step) != nullptr) {
    visit_concat(step, index);
  } else if (input != nullptr && pools_levels(trace_, step)) {
    visit_pool(step, index, *input);
  } else if (input != nullptr) {
    visit_movement(step, *input);
  }
}

/// In memory, 4-bit integers are bytes already, so constant ones need no copy to be 8-bit levels.
Term Deduction::as_levels(Term term) {
  const DType type = trace_.dtype(term);
  if (!is_4_bit(type) || !lowering_.is_constant(term)) {
    return term;
  }
  const Tensor nibbles = constant(term);
  const Tensor bytes =
      Tensor::borrow(widened_type(type), nibbles.shape(), nibbles.data(), nibbles.owner());
  const Term levels = trace_.add({bytes.dtype(), bytes.shape()});
  lowering_.define(levels, lowering_.builder.constant(bytes));
  return levels;
}

void Deduction::visit_dequantize(const Step& step) {
  const Operand& data = trace_[step.inputs[0]];
  const Term zero_term = InputList<Term>(step.inputs)[2];
  const Tensor scale = constant(step.inputs[1]);
  const Tensor zero = constant(zero_term);
  const std::optional<size_t> axis = scale_axis(*step.op, data.rank());
  if (trace_.dtype(step.outputs[0]) != DType::Float32 || !scale || (zero_term && !zero) ||
      (scale.size() != 1 && !axis)) {
    return;
  }
  const Term levels = as_levels(step.inputs[0]);
  if (!is_level_type(trace_.dtype(levels))) {
    return;
  }
  const std::vector<double> scales = scale.to_doubles();
  const std::vector<int64_t> zeros = zero ? zero.to_int64s() : std::vector<int64_t>(scales.size());
  learn_levels(step.outputs[0], {levels,
                                 trace_.dtype(levels),
                                 {scales.begin(), scales.end()},
                                 {zeros.begin(), zeros.end()},
                                 axis.value_or(0)});
  if (lowering_.is_constant(step.inputs[0])) {
    absorb(step.outputs[0]);
  }
}

void Deduction::visit_product(const Step& step, size_t index) {
  const Dequantized* input = levels_of(step.inputs[0]);
  const Dequantized* weights = levels_of(step.inputs[1]);
  const Term bias = InputList<Term>(step.inputs)[2];
  if (input == nullptr || weights == nullptr || (bias && !lowering_.is_constant(bias))) {
    return;
  }
  if (std::optional<Layer> layer = product_layer(trace_, step, *input, *weights)) {
    if (bias) {
      layer->biases = constant(bias).to_doubles();
    }
    facts_[step.outputs[0].index] = {std::move(*layer), {index}};
  }
}

void Deduction::visit_pool(const Step& step, size_t index, Dequantized input) {
  if (!input.per_tensor()) {
    return;
  }
  auto pool = std::static_pointer_cast<const Pool>(step.op);
  if (pool->kind() == PoolKind::Max) {
    const auto op = std::make_shared<IntegerPool>(IntegerPool::Parameters{std::move(pool)});
    input.term = trace_.apply(op, {input.term}).front();
    learn_levels(step.outputs[0], std::move(input));
  } else if (std::optional<Layer> layer = average_layer(trace_, step, input)) {
    facts_[step.outputs[0].index] = {std::move(*layer), {index}};
  }
}

void Deduction::visit_concat(const Step& step, size_t index) {
  const Dequantized* first = levels_of(step.inputs[0]);
  Terms alike;
  for (const Term part : step.inputs) {
    const Fact* fact = find(part);
    if (fact == nullptr || fact->as<Join>() != nullptr || trace_.dtype(part) != DType::Float32) {
      return;
    }
    const Dequantized* levels = fact->as<Dequantized>();
    if (first != nullptr && levels != nullptr && first->per_tensor() &&
        levels->per_tensor() == first->per_tensor()) {
      alike.push_back(levels->term);
    }
  }
  if (alike.size() < step.inputs.size()) {
    facts_[step.outputs[0].index] = {Join{step.op, step.inputs}, {index}};
    return;
  }
  Dequantized joined = *first;
  joined.term = trace_.apply(step.op, alike).front();
  learn_levels(step.outputs[0], std::move(joined));
}

/// Whether every element of the result is one of the first input's, or zero.
bool Deduction::only_copies(const Step& step) const {
  if (const auto* pad = op_of<PadOp>(step)) {
    return pad->mode() != PadMode::Constant || pad->value(lowering_.operands(step)) == 0.0;
  }
  const Traits traits = step.op->traits();
  for (size_t i = 1; i < step.inputs.size(); ++i) {
    if (is_float(trace_.dtype(step.inputs[i])) && !traits.shape_inputs.contains(i)) {
      return false;
    }
  }
  return (traits.role == Role::Picks || traits.role == Role::Rearranges) &&
         trace_.dtype(step.outputs[0]) == DType::Float32;
}

void Deduction::visit_movement(const Step& step, Dequantized input) {
  const std::optional<QuantParams> params = input.per_tensor();
  const auto* transpose = op_of<TransposeOp>(step);
  if (transpose != nullptr && input.scales.size() > 1) {
    const std::vector<size_t> axes = transpose->permutation(trace_[input.term].rank());
    input.axis =
        static_cast<size_t>(std::find(axes.begin(), axes.end(), input.axis) - axes.begin());
  } else if (!params) {
    return;
  }
  Terms moved;
  if (moves_any_type(step)) {
    Terms inputs = step.inputs;
    inputs[0] = input.term;
    moved = trace_.apply(step.op, inputs);
  } else if (only_copies(step)) {
    // Quantizing the floats again gives exactly the levels that they came from.
    const Term result = step.outputs[0];
    moved = {trace_.apply("QuantizeLinear", {result, trace_.scalar(params->scale, result),
                                             trace_.scalar(params->zero_point, input.term)})};
  }
  for (size_t i = 0; i < moved.size(); ++i) {
    input.term = moved[i];
    learn_levels(step.outputs[i], input);
    if (is_absorbed(step.inputs[0])) {
      absorb(step.outputs[i]);
    }
  }
}

/// The numbers in a constant that has one, or one for each entry of `axis` of `shape`. Otherwise,
/// and if one is NaN, none.
std::vector<float> Deduction::channel_values(Term term, const Shape& shape, size_t axis) const {
  const Shape& own = trace_.shape(term);
  const size_t from_end = shape.size() - axis;
  const int64_t count = element_count(own);
  const bool lies_along =
      from_end > 0 && own.size() >= from_end && own[own.size() - from_end] == count;
  if (!term || !lowering_.is_constant(term) || (count != 1 && !lies_along)) {
    return {};
  }
  const std::vector<double> values = constant(term).to_doubles();
  if (std::any_of(values.begin(), values.end(), [](double value) { return std::isnan(value); })) {
    return {};
  }
  return {values.begin(), values.end()};
}

std::optional<Bounds> Deduction::bounds_of(const Step& step,
                                           const std::vector<float>& operand) const {
  const PointwiseOp& op = *op_of<PointwiseOp>(step);
  if (op.kind() == Kind::Relu) {
    return Bounds{0};
  }
  if (op.kind() == Kind::Clip) {
    const std::optional<ClipBounds> clip = op.clip_bounds(lowering_.operands(step));
    if (clip && !std::isunordered(clip->lowest, clip->highest)) {
      return Bounds{clip->lowest, {clip->highest}};
    }
  } else if (op.kind() == Kind::Min && !operand.empty()) {
    return Bounds{.ceilings = operand};
  } else if (op.kind() == Kind::Max && operand.size() == 1) {
    return Bounds{operand[0]};
  }
  return std::nullopt;
}

/// A layer takes in constant factors and terms. It, an addition and a join take in bounds.
bool Deduction::extends_group(const Step& step, size_t index, size_t position) {
  const Term term = InputList<Term>(step.inputs)[position];
  const Fact* known = find(term);
  const Shape& shape = trace_.shape(step.outputs[0]);
  if (known == nullptr || known->is_shared || known->steps.size() >= kLongestGroup ||
      known->as<Dequantized>() != nullptr || known->as<Function>() != nullptr ||
      trace_.shape(term) != shape) {
    return false;
  }
  Fact fact = *known;
  Layer* layer = std::get_if<Layer>(&fact.form);
  const std::vector<float> operand =
      channel_values(step.inputs.size() == 2 ? step.inputs[1 - position] : Term(), shape,
                     layer != nullptr ? layer->channel_axis : shape.size());
  const Kind kind = op_of<PointwiseOp>(step)->kind();
  if (const std::optional<Bounds> bounds = bounds_of(step, operand)) {
    fact.bounds.follow_with(*bounds);
  } else if ((kind == Kind::Add || kind == Kind::Mul) && layer != nullptr && !operand.empty() &&
             fact.bounds.is_open()) {
    for (size_t i = 0; i < layer->scales.size(); ++i) {
      const double value = operand[i % operand.size()];
      layer->scales[i] *= kind == Kind::Mul ? value : 1;
      layer->biases[i] = combine(kind, layer->biases[i], value);
    }
  } else {
    return false;
  }
  fact.steps.push_back(index);
  facts_[step.outputs[0].index] = std::move(fact);
  absorb(term);
  return true;
}

bool Deduction::is_function(const Step& step, size_t index) {
  std::optional<Function> function;
  std::vector<size_t> steps = {index};
  bool only_bounds = is_bounding(op_of<PointwiseOp>(step)->kind());
  for (const Term input : step.inputs) {
    const Fact* fact = find(input);
    if (fact == nullptr && (!input || (trace_[input].value && trace_[input].value.size() == 1))) {
      continue;
    }
    const Dequantized* levels = levels_of(input);
    std::optional<Function> own;
    if (levels != nullptr && levels->per_tensor()) {
      own = Function{original_of(levels->term), *levels->per_tensor()};
    } else if (fact != nullptr && fact->as<Function>() != nullptr) {
      own = *fact->as<Function>();
    }
    if (!own ||
        (function && (own->levels != function->levels || own->params != function->params))) {
      return false;
    }
    function = own;
    only_bounds = only_bounds && own->only_bounds;
    steps.insert(steps.end(), fact->steps.begin(), fact->steps.end());
  }
  std::sort(steps.begin(), steps.end());
  steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
  if (!function || steps.size() > kLongestGroup ||
      trace_.shape(function->levels) != trace_.shape(step.outputs[0])) {
    return false;
  }
  function->only_bounds = only_bounds;
  facts_[step.outputs[0].index] = {*function, std::move(steps)};
  return true;
}

bool Deduction::is_addition(const Step& step, size_t index) {
  const Kind kind = op_of<PointwiseOp>(step)->kind();
  if ((kind != Kind::Add && kind != Kind::Sum) || step.inputs.size() != 2) {
    return false;
  }
  Addition addition;
  for (size_t i = 0; i < addition.levels.size(); ++i) {
    const Dequantized* levels = levels_of(step.inputs[i]);
    if (levels == nullptr || !levels->per_tensor() ||
        trace_.shape(levels->term) != trace_.shape(step.outputs[0])) {
      return false;
    }
    addition.levels[i] = levels->term;
    addition.params[i] = *levels->per_tensor();
  }
  facts_[step.outputs[0].index] = {addition, {index}};
  return true;
}

}  // namespace plumb::integer
