#include "engine/integer/grouping.h"

#include <algorithm>
#include <bit>
#include <map>

#include "engine/integer/deduction.h"
#include "engine/integer/raw_sums.h"
#include "engine/weight_cache.h"
#include "ops/evaluate.h"
#include "ops/math/pointwise.h"
#include "ops/registry.h"

namespace plumb {
namespace {

using integer::Addition;
using integer::Dequantized;
using integer::Fact;
using integer::Function;
using integer::Join;
using integer::Layer;

bool is_linear_map(const Op& op) {
  return is_quantize(op) || is_dequantize(op);
}

bool is_qlinear(const Op& op) {
  return op.is("QLinearConv") || op.is("QLinearMatMul");
}

/// ONNX Runtime's own operators, such as QLinearAdd, are spelled out as a group that ends in its Q.
bool is_whole_group(const Op& op) {
  return op.type().starts_with("QLinear") && !is_qlinear(op);
}

OpPtr standard_op(std::string type, Attributes attributes = {}) {
  return make_op({.type = std::move(type), .attributes = std::move(attributes)});
}

/// A constant of one element may have any rank, which the list of all levels must not take on.
Tensor as_scalar(const Tensor& single) {
  return single ? single.reshaped({}) : single;
}

void describe(const QuantParams& params, std::vector<int64_t>& details) {
  details.insert(details.end(), {static_cast<int64_t>(params.type),
                                 std::bit_cast<int32_t>(params.scale), params.zero_point});
}

}  // namespace

class IntegerGrouping::State {
 public:
  State(Trace& trace, Lowering& lowering)
      : known(trace, lowering), trace_(trace), lowering_(lowering) {}

  Terms apply(const OpPtr& op, Terms inputs) {
    if (is_qlinear(*op)) {
      Terms written = trace_.apply(op, inputs);  // which also checks the node
      const Term grouped = trace_[written[0]].value ? Term() : apply_qlinear(*op, inputs);
      return grouped ? Terms{grouped} : written;
    }
    if (integer::gives_raw_sums(*op)) {
      Terms sums = trace_.apply(op, inputs);
      sums_in_floats_[sums[0].index] =
          integer::raw_sums_in_floats(trace_, known, *op, inputs, sums[0]);
      return sums;
    }
    if (is_linear_map(*op) && !inputs.empty()) {
      inputs[0] = hidden(inputs[0]);
    }
    const size_t first = trace_.steps().size();
    Terms outputs = trace_.apply(op, inputs);
    const size_t end = trace_.steps().size();
    if (op->is("Cast") && trace_.dtype(outputs[0]) == DType::Float32) {
      const auto found = sums_in_floats_.find(inputs[0].index);
      if (found != sums_in_floats_.end() && found->second) {
        return {found->second};
      }
    }
    for (size_t index = first; index < end; ++index) {
      known.visit(index);
    }
    if ((is_quantize(*op) || is_whole_group(*op)) && end > first &&
        is_quantize(*trace_.steps()[end - 1].op)) {
      const Term levels = quantized(Trace::Step(trace_.steps()[end - 1]));
      return levels ? Terms{levels} : outputs;
    }
    for (Term& output : outputs) {
      output = end > first ? in_floats(output) : output;
    }
    return outputs;
  }

  integer::Deduction known;
  std::map<size_t, std::vector<size_t>> origins;

 private:
  /// The trace would fold small weights on the spot, and leave no step to learn their levels from.
  Term hidden(Term term) {
    const Operand& operand = trace_[term];
    if (!operand.value || operand.rank() < 2) {
      return term;
    }
    const Term unknown = trace_.add({operand.dtype, operand.shape});
    lowering_.define(unknown, lowering_.builder.constant(operand.value));
    return unknown;
  }

  Term apply_for(const Fact& fact, const OpPtr& op, const Terms& inputs) {
    if (!op) {
      return {};
    }
    const Term result = trace_.apply(op, inputs).front();
    origins[result.index] = fact.steps;
    return result;
  }

  /// A layer's result, from the integer kernels, in case no QuantizeLinear follows it.
  Term in_floats(Term term) {
    const Fact* fact = known.find(term);
    const Layer* layer = fact != nullptr ? fact->as<Layer>() : nullptr;
    if (layer == nullptr) {
      return term;
    }
    const Term result =
        apply_for(*fact, integer_op(*layer, fact->bounds, std::nullopt), layer->levels);
    if (!result) {
      return term;
    }
    known.note_copy(term, result);
    return result;
  }

  /// The result of a QuantizeLinear, if there is a better way to it than through floats.
  Term quantized(const Trace::Step& step) {
    const std::optional<QuantParams> params = quant_params_of(trace_, step);
    const Fact* fact = known.find(step.inputs[0]);
    if (!params || !is_level_type(params->type) || !integer::is_regular(*params) ||
        fact == nullptr) {
      return {};
    }
    if (const auto* levels = fact->as<Dequantized>()) {
      return levels->per_tensor() == params ? levels->term : Term();
    }
    Term result;
    if (const auto* function = fact->as<Function>()) {
      // Bounds alone are as quick, and as exact, in a pointwise program.
      result = function->only_bounds ? Term() : looked_up(*fact, step, *params);
    } else if (fact->is_shared) {
      return {};
    } else if (const auto* layer = fact->as<Layer>()) {
      result = apply_for(*fact, integer_op(*layer, fact->bounds, params), layer->levels);
    } else if (const auto* addition = fact->as<Addition>()) {
      result = apply_for(*fact, integer_op(*addition, fact->bounds, *params),
                         {addition->levels.begin(), addition->levels.end()});
    } else {
      result = joined(*fact, step);
    }
    if (result) {
      known.absorb(step.inputs[0]);
    }
    return result;
  }

  Term joined(const Fact& fact, const Trace::Step& quantize) {
    const Join& join = *fact.as<Join>();
    Terms parts;
    for (Term part : join.parts) {
      if (!fact.bounds.is_open()) {
        const Terms inputs = {part, trace_.scalar(fact.bounds.floor, part),
                              trace_.scalar(fact.bounds.ceilings[0], part)};
        part = apply(standard_op("Clip"), inputs).front();
      }
      Terms inputs = quantize.inputs;
      inputs[0] = part;
      parts.push_back(apply(quantize.op, inputs).front());
    }
    return apply_for(fact, join.op, parts);
  }

  /// Which of a function's steps writes `term`: 0 if none does, and 1 for the first.
  size_t place_of(Term term, const Fact& function) const {
    const std::vector<size_t>& own = known.find(term)->steps;
    const auto& all = function.steps;
    return own.empty()
               ? 0
               : static_cast<size_t>(std::find(all.begin(), all.end(), own.back()) - all.begin()) +
                     1;
  }

  /// What the plain operators make of every level.
  Tensor tabulate(const Fact& fact, const Trace::Step& quantize) const {
    const QuantParams& from = fact.as<Function>()->params;
    Tensors values = evaluate(standard_op("DequantizeLinear"),
                              {IntegerTable::all_levels(from.type), Tensor::scalar(from.scale),
                               Tensor::scalar(from.zero_point).converted(from.type)});
    const auto run = [&](const Trace::Step& step) {
      Tensors inputs;
      for (const Term input : step.inputs) {
        inputs.push_back(known.find(input) != nullptr ? values[place_of(input, fact)]
                                                      : as_scalar(trace_[input].value));
      }
      return evaluate(step.op, inputs).front();
    };
    for (const size_t index : fact.steps) {
      values.push_back(run(trace_.steps()[index]));
    }
    return run(quantize);
  }

  /// Numbers that tell a table from any other.
  std::vector<int64_t> description(const Fact& fact, const QuantParams& params) const {
    std::vector<int64_t> details;
    describe(fact.as<Function>()->params, details);
    describe(params, details);
    for (const size_t index : fact.steps) {
      const Trace::Step& step = trace_.steps()[index];
      const auto [kind, alpha, beta] = op_of<PointwiseOp>(step)->function();
      details.insert(details.end(), {static_cast<int64_t>(kind), std::bit_cast<int32_t>(alpha),
                                     std::bit_cast<int32_t>(beta), std::ssize(step.inputs)});
      for (const Term input : step.inputs) {
        const Tensor& value = trace_[input].value;
        details.push_back(static_cast<int64_t>(value.dtype()));
        details.push_back(value   ? std::bit_cast<int64_t>(value.to_double())
                          : input ? static_cast<int64_t>(place_of(input, fact))
                                  : -1);
      }
    }
    return details;
  }

  Term looked_up(const Fact& fact, const Trace::Step& quantize, const QuantParams& params) {
    const Tensor table = lowering_.builder.weights().get(
        trace_[quantize.inputs[1]].value, WeightCache::Form::Table, description(fact, params),
        [&] { return tabulate(fact, quantize); });
    return apply_for(fact, std::make_shared<IntegerTable>(),
                     {fact.as<Function>()->levels, trace_.constant(table)});
  }

  /// Spells a QLinearConv or a QLinearMatMul as a Q/DQ group. Absent if that does not fuse.
  Term apply_qlinear(const Op& op, InputList<Term> inputs) {
    enum Input : size_t { kX, kXScale, kXZero, kW, kWScale, kWZero, kYScale, kYZero, kBias };
    const auto is_single = [&](Input input) {
      return trace_[inputs[input]].value && trace_[inputs[input]].value.size() == 1;
    };
    const bool is_conv = op.is("QLinearConv");
    const Shape& weights = trace_.shape(inputs[kW]);
    const Shape& scales = trace_.shape(inputs[kWScale]);
    const bool fits_axis = scales == Shape{is_conv ? weights.front() : weights.back()} &&
                           scales == trace_.shape(inputs[kWZero]);
    if (!is_single(kXScale) || !is_single(kXZero) || !is_single(kYScale) || !is_single(kYZero) ||
        !(fits_axis || (is_single(kWScale) && is_single(kWZero))) ||
        trace_.dtype(inputs[kXScale]) != DType::Float32 ||
        (inputs[kBias] && trace_.dtype(inputs[kBias]) != DType::Int32)) {
      return {};
    }
    const auto one = [&](const OpPtr& next, const Terms& terms) { return apply(next, terms)[0]; };
    const OpPtr dequantize = standard_op("DequantizeLinear", {{"axis", int64_t{is_conv ? 0 : -1}}});
    Terms factors = {one(dequantize, {inputs[kX], inputs[kXScale], inputs[kXZero]}),
                     one(dequantize, {inputs[kW], inputs[kWScale], inputs[kWZero]})};
    if (inputs[kBias]) {
      const Term unit =
          one(standard_op("Mul"), {trace_.reshape(inputs[kXScale], {}), inputs[kWScale]});
      factors.push_back(one(dequantize, {inputs[kBias], unit}));
    }
    const Term sums = one(standard_op(is_conv ? "Conv" : "MatMul", op.spec().attributes), factors);
    const Term result = one(standard_op("QuantizeLinear"), {sums, inputs[kYScale], inputs[kYZero]});
    return origins.contains(result.index) ? result : Term();
  }

  Trace& trace_;
  Lowering& lowering_;
  std::map<size_t, Term> sums_in_floats_;
};

IntegerGrouping::IntegerGrouping(Trace& trace, Lowering& lowering, bool is_on)
    : trace_(trace), lowering_(lowering), is_on_(is_on) {}

IntegerGrouping::~IntegerGrouping() = default;

Terms IntegerGrouping::apply(const OpPtr& op, const Terms& inputs) {
  if (is_on_ && !state_ &&
      (is_linear_map(*op) || is_qlinear(*op) || is_whole_group(*op) ||
       integer::gives_raw_sums(*op))) {
    state_ = std::make_unique<State>(trace_, lowering_);
  }
  return state_ ? state_->apply(op, inputs) : trace_.apply(op, inputs);
}

Term IntegerGrouping::copy_of(Term term) {
  const Term copy = trace_.apply("Identity", {term});
  if (state_) {
    if (!trace_[copy].value && lowering_.is_constant(term)) {
      lowering_.define(copy, lowering_.view(term));
    }
    state_->known.note_copy(term, copy);
  }
  return copy;
}

void IntegerGrouping::mark_shared(Term term) {
  if (state_) {
    state_->known.mark_shared(term);
  }
}

bool IntegerGrouping::is_absorbed(Term term) const {
  return state_ && state_->known.is_absorbed(term);
}

std::vector<size_t> IntegerGrouping::origins(Term term) const {
  return state_ && state_->origins.contains(term.index) ? state_->origins.at(term.index)
                                                        : std::vector<size_t>();
}

}  // namespace plumb
