#include "ops/usual_expansions.h"

#include <numbers>

#include <algorithm>

#include <cmath>
#include "ops/math/pointwise.h"
#include "ops/math/reduce.h"
#include "ops/nn/layer_normalization.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/nn/pool.h"
#include "ops/nn/softmax.h"

namespace plumb {
namespace {

/// The steps of one operator. Each public method is a formula.
class UsualExpansion {
 public:
  UsualExpansion(Trace& trace, const Op& op, InputList<Term> inputs)
      : trace_(trace), op_(op), inputs_(inputs), x_(inputs[0]) {}

  Terms sigmoid() { return {step("Reciprocal", one_plus(step("Exp", step("Neg", x_))))}; }
  Terms swish() { return {gated(step("Sigmoid", nn::scaled(trace_, x_, function().alpha)))}; }
  Terms mish() { return {gated(step("Tanh", step("Softplus", x_)))}; }
  Terms softsign() { return {step("Div", x_, one_plus(step("Abs", x_)))}; }
  Terms hard_sigmoid() { return {ramp(function().alpha, function().beta)}; }
  Terms hard_swish() { return {gated(ramp(1.0 / 6, 0.5))}; }
  Terms elu() { return {exponential_linear()}; }
  Terms selu() { return {nn::scaled(trace_, exponential_linear(), function().beta)}; }

  /// Where the exponential overflows, some devices give infinity and Apple's Neural Engine gives
  /// zero. NaN stands for both: an infinity would vanish in the Tanh of a Mish, and hide the fault.
  Terms softplus() {
    const Term exponential = step("Exp", x_);
    return {step("Where", step("IsInf", exponential), number(std::nan("")),
                 step("Log", one_plus(exponential)))};
  }

  Terms gelu() {
    const Term odd = function().kind == PointwiseKind::Gelu
                         ? step("Erf", nn::scaled(trace_, x_, 1 / std::numbers::sqrt2))
                         : tanh_of_cubic();
    return {step("Mul", nn::scaled(trace_, x_, 0.5), one_plus(odd))};
  }

  Terms sum_of_inputs() {
    Term sum = x_;
    for (size_t i = 1; i < inputs_.size(); ++i) {
      sum = step("Add", sum, inputs_[i]);
    }
    return {sum};
  }

  Terms mean_of_inputs() {
    return {step("Div", sum_of_inputs()[0], exact(static_cast<double>(inputs_.size())))};
  }

  Terms softmax() {
    const auto& op = static_cast<const SoftmaxOrLog&>(op_);
    const SoftmaxRows rows = op.rows(trace_.shape(x_));
    const Term x = trace_.reshape(x_, {rows.outer, rows.length, rows.inner});
    const Term along = trace_.integers({1});
    const Term shifted = step("Sub", x, step("ReduceMax", x, along));
    const Term exponentials = step("Exp", shifted);
    const Term total = step("ReduceSum", exponentials, along);
    const Term result = op.takes_log() ? step("Sub", shifted, step("Log", total))
                                       : step("Div", exponentials, total);
    return {trace_.reshape(result, trace_.shape(x_))};
  }

  Terms reduce_mean() { return {mean_from(reduced_sum(x_))}; }
  Terms reduce_sum_square() { return {reduced_sum(step("Mul", x_, x_))}; }
  Terms reduce_l2() { return {step("Sqrt", reduce_sum_square()[0])}; }
  Terms reduce_log_sum() { return {step("Log", reduced_sum(x_))}; }
  Terms reduce_log_sum_exp() { return {step("Log", reduced_sum(step("Exp", x_)))}; }

  Terms average_pool() {
    const Term sum = window_sum(x_);
    return {pool().is_global() ? mean_from(sum) : step("Div", sum, window_sizes())};
  }

  Terms lp_pool() {
    const auto power = static_cast<double>(op_.attribute<int64_t>("p", 2));
    const Term sum = window_sum(step("Pow", step("Abs", x_), exact(power)));
    return {step("Pow", sum, exact(1 / power))};
  }

  Terms layer_normalization() {
    const auto& norm = static_cast<const LayerNormalization&>(op_);
    const size_t rank = trace_[x_].rank();
    const auto first = static_cast<int64_t>(norm.axis(rank));
    const Term mean = step("ReduceMean", x_, trace_.integers(nn::counting(first, rank)));
    const Term centred = step("Sub", x_, mean);
    const Term deviation = nn::root_mean_square(trace_, centred, first, norm.epsilon());
    const Term scaled = step("Mul", step("Div", centred, deviation), inputs_[1]);
    return {nn::plus(trace_, scaled, inputs_[2]), mean,
            op_.output_count() > 2 ? step("Reciprocal", deviation) : Term{}};
  }

 private:
  template <typename... Arguments>
  Term step(std::string_view type, Arguments... arguments) {
    return trace_.apply(type, {arguments...});
  }

  const PointwiseFunction& function() const {
    return static_cast<const PointwiseOp&>(op_).function();
  }
  const Pool& pool() const { return static_cast<const Pool&>(op_); }

  Term number(double value) { return trace_.scalar(value, x_); }
  Term exact(double value) { return trace_.exact(Tensor::scalar(static_cast<float>(value))); }
  Term one_plus(Term term) { return step("Add", term, number(1)); }
  Term gated(Term gate) { return step("Mul", x_, gate); }

  Term ramp(double slope, double offset) {
    const Term line = step("Add", nn::scaled(trace_, x_, slope), number(offset));
    return step("Clip", line, number(0), number(1));
  }

  Term exponential_linear() {
    const Term below = step("Sub", step("Exp", step("Min", x_, number(0))), number(1));
    return step("Where", step("Greater", x_, number(0)), x_,
                nn::scaled(trace_, below, function().alpha));
  }

  Term tanh_of_cubic() {
    const Term cube = step("Mul", step("Mul", x_, x_), x_);
    const Term cubic = step("Add", x_, nn::scaled(trace_, cube, 0.044715));
    return step("Tanh", nn::scaled(trace_, cubic, std::numbers::sqrt2 * std::numbers::inv_sqrtpi));
  }

  Term sum_over(Term terms, const std::vector<int64_t>& axes, bool keeps_dims) {
    return trace_.apply(
        "ReduceSum", {terms, trace_.integers(axes)},
        {{"keepdims", static_cast<int64_t>(keeps_dims)}, {"noop_with_empty_axes", int64_t{1}}});
  }

  /// The sum over the axes of a reduction.
  Term reduced_sum(Term terms) {
    const auto& reduce = static_cast<const ReduceOp&>(op_);
    const std::vector<size_t> axes = reduce.axes(std::vector{trace_[x_], trace_[inputs_[1]]});
    return sum_over(terms, {axes.begin(), axes.end()}, reduce.keeps_dims());
  }

  /// `sum` adds up equal shares of the input.
  Term mean_from(Term sum) {
    const int64_t sums = std::max<int64_t>(element_count(trace_.shape(sum)), 1);
    const int64_t count = element_count(trace_.shape(x_)) / sums;
    return step("Div", sum, exact(static_cast<double>(count)));
  }

  Term window_sum(Term terms) {
    if (pool().is_global()) {
      return sum_over(terms, nn::counting(2, trace_[x_].rank()), /*keeps_dims=*/true);
    }
    Attributes window;
    for (const Attribute& attribute : op_.spec().attributes) {
      if (attribute.name != "p" && attribute.name != "count_include_pad") {
        window.set(attribute.name, attribute.value);
      }
    }
    return trace_.apply("SumPool", {terms}, std::move(window));
  }

  /// The divisor of an average at each place of the result.
  Term window_sizes() {
    const Window window = pool().window(trace_.shape(x_));
    require_within(trace_.limits(), DType::Float32, sizes_of(window, &WindowAxis::output));
    return trace_.exact(pool().divisors(window));
  }

  Trace& trace_;
  const Op& op_;
  InputList<Term> inputs_;
  Term x_;
};

using UsualFormula = Terms (UsualExpansion::*)();

UsualFormula usual_formula_of(const Op& op) {
  static constexpr auto kFormulas = std::to_array<std::pair<std::string_view, UsualFormula>>({
      {"AveragePool", &UsualExpansion::average_pool},
      {"Elu", &UsualExpansion::elu},
      {"Gelu", &UsualExpansion::gelu},
      {"GlobalAveragePool", &UsualExpansion::average_pool},
      {"GlobalLpPool", &UsualExpansion::lp_pool},
      {"HardSigmoid", &UsualExpansion::hard_sigmoid},
      {"HardSwish", &UsualExpansion::hard_swish},
      {"LayerNormalization", &UsualExpansion::layer_normalization},
      {"LogSoftmax", &UsualExpansion::softmax},
      {"LpPool", &UsualExpansion::lp_pool},
      {"Mean", &UsualExpansion::mean_of_inputs},
      {"Mish", &UsualExpansion::mish},
      {"ReduceL2", &UsualExpansion::reduce_l2},
      {"ReduceLogSum", &UsualExpansion::reduce_log_sum},
      {"ReduceLogSumExp", &UsualExpansion::reduce_log_sum_exp},
      {"ReduceMean", &UsualExpansion::reduce_mean},
      {"ReduceSumSquare", &UsualExpansion::reduce_sum_square},
      {"Selu", &UsualExpansion::selu},
      {"Sigmoid", &UsualExpansion::sigmoid},
      {"Softmax", &UsualExpansion::softmax},
      {"Softplus", &UsualExpansion::softplus},
      {"Softsign", &UsualExpansion::softsign},
      {"Sum", &UsualExpansion::sum_of_inputs},
      {"Swish", &UsualExpansion::swish},
  });
  for (const auto& [type, formula] : kFormulas) {
    if (op.is(type)) {
      return formula;
    }
  }
  return nullptr;
}

}  // namespace

bool has_usual_expansion(const Op& op) {
  return op.is_supported() && usual_formula_of(op) != nullptr;
}

Terms usual_expansion(Trace& trace, const Op& op, InputList<Term> inputs) {
  UsualExpansion expansion(trace, op, inputs);
  return (expansion.*usual_formula_of(op))();
}

}  // namespace plumb
