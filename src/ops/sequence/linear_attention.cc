// The layers of linear-attention models, which carry a state of fixed size from step to step.

#include <cmath>

#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/registry.h"
#include "ops/sequence/attention_terms.h"
#include "ops/sequence/family.h"
#include "support/error.h"

namespace plumb {
namespace {

/// Each head keeps a matrix of key size x value size. A step decays it, writes a value into it
/// under a key, and reads it with the query.
class LinearAttention final : public CompositeOp {
 public:
  explicit LinearAttention(OpReader& reader)
      : CompositeOp(reader.spec()),
        query_heads_(nn::read_size(reader, "q_num_heads")),
        heads_(nn::read_size(reader, "kv_num_heads")),
        scale_(reader.get("scale", 0.0F)),
        rule_(reader.choice<Rule>("update_rule", {{"gated_delta", {true, true}},
                                                  {"gated", {true, false}},
                                                  {"delta", {false, true}},
                                                  {"linear", {false, false}}})) {
    reader.ignore("chunk_size");
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    if (rule_.decays != (inputs[kDecay] != DType::Undefined) ||
        rule_.corrects != (inputs[kBeta] != DType::Undefined)) {
      fail(ErrorKind::Malformed, "its 'update_rule' takes {} decay input and {} beta input",
           rule_.decays ? "a" : "no", rule_.corrects ? "a" : "no");
    }
    nn::require_floats(inputs, {kState});
    const DType type = nn::shared_float_type(inputs, {kQuery, kKey, kValue, kDecay, kBeta});
    return {type, inputs[kState] == DType::Undefined ? type : inputs[kState]};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Sequences all = by_heads(trace, inputs);
    const Shape& values = trace.shape(all.value);
    const int64_t batch = values[0];
    const int64_t steps = values[2];
    const int64_t key_size = trace.shape(all.key)[3];
    const Shape state_shape = {batch, heads_, key_size, values[3]};
    Term state = inputs[kState] ? trace.cast(inputs[kState], trace.dtype(all.value))
                                : nn::zeros(trace, state_shape, all.value);
    nn::require_shape("the past state", trace.shape(state), state_shape);
    nn::require_few_steps(steps);
    trace.limits().require_iterations(steps);

    const int64_t sharers = nn::split_evenly(query_heads_, "query heads", heads_, "key heads");
    Terms outputs = {nn::zeros(trace, {batch, 0, query_heads_ * values[3]}, state)};
    for (int64_t time = 0; time < steps; ++time) {
      state = updated(trace, state, all, time);
      const Term query =
          trace.reshape(nn::part(trace, all.query, 2, time), {batch, heads_, sharers, key_size});
      outputs.push_back(trace.reshape(trace.apply("MatMul", {query, state}),
                                      {batch, 1, query_heads_ * values[3]}));
    }
    const double scale = scale_ != 0 ? scale_ : 1 / std::sqrt(static_cast<double>(key_size));
    return {nn::scaled(trace, nn::concat(trace, outputs, 1), scale), state};
  }

 private:
  enum Input : size_t { kQuery, kKey, kValue, kState, kDecay, kBeta };

  struct Rule {
    bool decays;
    bool corrects;
  };

  struct Sequences {
    Term query;
    Term key;
    Term value;
    Term retention;  ///< The share of the state that a step keeps.
    Term beta;
  };

  Sequences by_heads(Trace& trace, InputList<Term> inputs) const {
    Sequences all{.query = nn::split_heads(trace, "the query", inputs[kQuery], query_heads_),
                  .key = nn::split_heads(trace, "the key", inputs[kKey], heads_),
                  .value = nn::split_heads(trace, "the value", inputs[kValue], heads_)};
    const Shape& query = trace.shape(all.query);
    const auto require_features = [&](std::string_view what, Input input, int64_t features) {
      nn::require_shape(what, trace.shape(inputs[input]), {query[0], query[2], features});
    };
    require_features("the key", kKey, heads_ * query[3]);
    require_features("the value", kValue, heads_ * trace.shape(all.value)[3]);
    if (rule_.decays) {
      const Term decay = nn::split_heads(trace, "the decay", inputs[kDecay], heads_);
      require_features("the decay", kDecay, heads_ * (trace.shape(decay)[3] == 1 ? 1 : query[3]));
      all.retention = trace.apply("Exp", {decay});
    }
    if (rule_.corrects) {
      const int64_t count = trace.shape(inputs[kBeta]) == Shape{query[0], query[2], 1} ? 1 : heads_;
      require_features("beta", kBeta, count);
      all.beta = nn::split_heads(trace, "beta", inputs[kBeta], count);
    }
    return all;
  }

  static Term updated(Trace& trace, Term state, const Sequences& all, int64_t time) {
    const auto row = [&](Term x) { return nn::part(trace, x, 2, time); };
    const auto as_column = [&](Term x) {
      const Shape& shape = trace.shape(x);
      return trace.reshape(x, {shape[0], shape[1], shape[3], 1});
    };
    if (all.retention) {
      state = trace.apply("Mul", {state, as_column(row(all.retention))});
    }
    const Term key = row(all.key);
    Term value = row(all.value);
    if (all.beta) {
      const Term surprise = trace.apply("Sub", {value, trace.apply("MatMul", {key, state})});
      value = trace.apply("Mul", {surprise, row(all.beta)});
    }
    return nn::plus(trace, state, trace.apply("Mul", {as_column(key), value}));
  }

  int64_t query_heads_;
  int64_t heads_;
  float scale_;
  Rule rule_;
};

/// A depthwise convolution over time, whose left padding is the end of the previous piece.
class CausalConvWithState final : public CompositeOp {
 public:
  explicit CausalConvWithState(OpReader& reader)
      : CompositeOp(reader.spec()),
        applies_silu_(reader.choice<bool>("activation",
                                          {{"none", false}, {"silu", true}, {"swish", true}})) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    return {nn::shared_float_type(inputs, {0, 1, 2, 3}), inputs[0]};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Shape& shape = trace.shape(inputs[0]);
    const Shape& weights = trace.shape(inputs[1]);
    nn::require_rank("the input", shape, 3);
    nn::require_rank("the weights", weights, 3);
    nn::require_shape("the weights", weights, {shape[1], 1, std::max<int64_t>(weights[2], 1)});
    const Shape state_shape = {shape[0], shape[1], weights[2] - 1};
    const Term past = inputs[3] ? inputs[3] : nn::zeros(trace, state_shape, inputs[0]);
    nn::require_shape("the past state", trace.shape(past), state_shape);
    if (element_count(shape) == 0) {
      return {inputs[0], past};
    }
    const Term whole = nn::concat(trace, {past, inputs[0]}, 2);
    const Term y = trace.apply("Conv", {whole, inputs[1], inputs[2]}, {{"group", shape[1]}});
    return {applies_silu_ ? trace.apply("Mul", {y, trace.apply("Sigmoid", {y})}) : y,
            trace.slice(whole, 2, shape[2], trace.shape(whole)[2])};
  }

 private:
  bool applies_silu_;
};

}  // namespace

void add_linear_attention_ops(OpList& list) {
  list.add<LinearAttention>("LinearAttention", {3, 6, 2});
  list.add<CausalConvWithState>("CausalConvWithState", {2, 4, 2});
}

}  // namespace plumb
