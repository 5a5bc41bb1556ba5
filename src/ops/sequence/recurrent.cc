#include "ops/sequence/recurrent.h"

#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/registry.h"
#include "ops/sequence/family.h"
#include "support/error.h"

namespace plumb {
namespace {

enum Input : size_t { kX, kWeights, kRecurrence, kBias, kLengths, kHidden, kCell, kPeepholes };

/// The entry `index` of the first axis, which is dropped. Absent if `x` is.
Term entry(Trace& trace, Term x, int64_t index) {
  return x ? trace.reshape(nn::part(trace, x, 0, index), nn::axes_from(trace.shape(x), 1)) : x;
}

Term with_leading_axis(Trace& trace, Term x) {
  return x ? trace.reshape(x, nn::concatenated({1}, trace.shape(x))) : x;
}

/// `next` where `active` holds, and `previous` elsewhere.
Term advanced(Trace& trace, Term active, Term next, Term previous) {
  return active && next ? trace.apply("Where", {active, next, previous}) : next;
}

/// steps x batch x 1: whether each step lies within its sequence.
Term active_steps(Trace& trace, Term lengths, int64_t steps, int64_t batch) {
  const Term checked = nn::checked_integers(trace, "a sequence length", lengths, 0, steps);
  const Term times = trace.reshape(trace.integers(nn::counting(0, steps)), {steps, 1, 1});
  return trace.apply("Less", {times, trace.reshape(checked, {batch, 1})});
}

/// The columns of gates `begin` to `end`. Absent if `x` is.
Term gates(Trace& trace, Term x, int64_t begin, int64_t end, int64_t size) {
  return x ? trace.slice(x, -1, begin * size, end * size) : x;
}

class Rnn final : public RecurrentLayer {
 public:
  explicit Rnn(OpReader& reader) : RecurrentLayer(reader, 1, {"Tanh"}) {}

 private:
  Step make_step(Trace& trace, const Cell& cell) const override {
    return [this, &trace, cell](Term projected, State state) {
      const Term sum =
          nn::plus(trace, nn::affine(trace, state.hidden, cell.recurrence, cell.bias), projected);
      return State{.hidden = activate(trace, cell.activations[0], sum)};
    };
  }
};

/// The gates are update, reset and candidate.
class Gru final : public RecurrentLayer {
 public:
  explicit Gru(OpReader& reader)
      : RecurrentLayer(reader, 3, {"Sigmoid", "Tanh"}),
        resets_after_product_(reader.flag("linear_before_reset")) {}

 private:
  Step make_step(Trace& trace, const Cell& cell) const override {
    const int64_t size = cell.size;
    const Term gate_weights = gates(trace, cell.recurrence, 0, 2, size);
    const Term gate_bias = gates(trace, cell.bias, 0, 2, size);
    const Term weights = gates(trace, cell.recurrence, 2, 3, size);
    const Term bias = gates(trace, cell.bias, 2, 3, size);
    return [=, this, &trace](Term projected, State state) {
      const Term h = state.hidden;
      const Term both = activate(trace, cell.activations[0],
                                 nn::plus(trace, nn::affine(trace, h, gate_weights, gate_bias),
                                          gates(trace, projected, 0, 2, size)));
      const Term update = gates(trace, both, 0, 1, size);
      const Term reset = gates(trace, both, 1, 2, size);
      const Term memory = resets_after_product_
                              ? trace.apply("Mul", {nn::affine(trace, h, weights, bias), reset})
                              : nn::affine(trace, trace.apply("Mul", {h, reset}), weights, bias);
      const Term candidate = activate(trace, cell.activations[1],
                                      nn::plus(trace, memory, gates(trace, projected, 2, 3, size)));
      const Term kept = trace.apply("Mul", {update, trace.apply("Sub", {h, candidate})});
      return State{.hidden = nn::plus(trace, candidate, kept)};
    };
  }

  bool resets_after_product_;
};

/// The gates are input, output, forget and candidate.
class Lstm final : public RecurrentLayer {
 public:
  explicit Lstm(OpReader& reader)
      : RecurrentLayer(reader, 4, {"Sigmoid", "Tanh", "Tanh"}),
        couples_gates_(reader.flag("input_forget")) {}

 private:
  enum Gate : int64_t { kInputGate, kOutputGate, kForgetGate, kCandidate };

  Step make_step(Trace& trace, const Cell& cell) const override {
    Terms peepholes;
    for (const Gate gate : {kInputGate, kOutputGate, kForgetGate}) {
      peepholes.push_back(gates(trace, cell.peepholes, gate, gate + 1, cell.size));
    }
    const Term one = trace.scalar(1, cell.recurrence);
    return [=, this, &trace](Term projected, State state) {
      const Term sums =
          nn::plus(trace, nn::affine(trace, state.hidden, cell.recurrence, cell.bias), projected);
      const auto open = [&](Gate gate, Term memory) {
        const Term seen = peepholes[gate] ? trace.apply("Mul", {memory, peepholes[gate]}) : Term{};
        return activate(trace, cell.activations[0],
                        nn::plus(trace, nn::part(trace, sums, 1, gate, cell.size), seen));
      };
      const Term input = open(kInputGate, state.cell);
      const Term forget =
          couples_gates_ ? trace.apply("Sub", {one, input}) : open(kForgetGate, state.cell);
      const Term candidate =
          activate(trace, cell.activations[1], nn::part(trace, sums, 1, kCandidate, cell.size));
      const Term written = trace.apply("Mul", {candidate, input});
      const Term memory = nn::plus(trace, trace.apply("Mul", {forget, state.cell}), written);
      const Term output = open(kOutputGate, memory);
      return State{trace.apply("Mul", {cell.activations[2].apply(trace, memory), output}), memory};
    };
  }

  bool couples_gates_;
};

}  // namespace

RecurrentLayer::RecurrentLayer(OpReader& reader, int64_t gates,
                               const std::vector<std::string>& activations)
    : CompositeOp(reader.spec()),
      gates_(gates),
      direction_(reader.choice<Direction>("direction", {{"forward", Direction::Forward},
                                                        {"reverse", Direction::Reverse},
                                                        {"bidirectional", Direction::Both}})),
      is_batch_first_(reader.flag("layout")),
      hidden_size_(reader.find<int64_t>("hidden_size")),
      clip_(reader.find<float>("clip")) {
  if (clip_ && !(*clip_ > 0)) {
    fail(ErrorKind::Malformed, "'clip' is {}, but must be positive", *clip_);
  }
  read_activations(reader, activations);
}

void RecurrentLayer::read_activations(OpReader& reader, const std::vector<std::string>& defaults) {
  const size_t count = defaults.size() * directions();
  const auto names = reader.get<std::vector<std::string>>("activations", {});
  // The default of RNN's schema lists two, whatever the direction.
  if (!names.empty() && names.size() != count && (gates_ != 1 || names.size() != 2)) {
    fail(ErrorKind::Malformed, "'activations' has {} names, but must have {}", names.size(), count);
  }
  const auto all_alphas = reader.get<std::vector<float>>("activation_alpha", {});
  const auto all_betas = reader.get<std::vector<float>>("activation_beta", {});
  std::span<const float> alphas = all_alphas;
  std::span<const float> betas = all_betas;
  for (size_t i = 0; i < count; ++i) {
    activations_.emplace_back(names.empty() ? defaults[i % defaults.size()] : names[i], alphas,
                              betas);
  }
}

std::vector<DType> RecurrentLayer::output_types(InputTypes inputs) const {
  nn::require_integers(inputs, {kLengths});
  const DType type =
      nn::shared_float_type(inputs, {kX, kWeights, kRecurrence, kBias, kHidden, kCell, kPeepholes});
  return {type, type, type};
}

Term RecurrentLayer::activate(Trace& trace, const NamedActivation& activation, Term x) const {
  if (clip_) {
    x = trace.apply("Clip", {x, trace.scalar(-*clip_, x), trace.scalar(*clip_, x)});
  }
  return activation.apply(trace, x);
}

RecurrentLayer::Sizes RecurrentLayer::check_shapes(const Trace& trace, const Terms& inputs) const {
  const Shape& x = trace.shape(inputs[kX]);
  nn::require_rank("the input", x, 3);
  nn::require_rank("the recurrence weights", trace.shape(inputs[kRecurrence]), 3);
  const Sizes sizes{.steps = x[is_batch_first_ ? 1 : 0],
                    .batch = x[is_batch_first_ ? 0 : 1],
                    .hidden = nn::checked_size(
                        "hidden_size", hidden_size_.value_or(trace.shape(inputs[kRecurrence])[2]))};
  nn::require_few_steps(sizes.steps);
  const auto require = [&](Input input, std::string_view what, const Shape& expected) {
    if (inputs[input]) {
      nn::require_shape(what, trace.shape(inputs[input]), expected);
    }
  };
  const int64_t rows = gates_ * sizes.hidden;
  const Shape state = is_batch_first_ ? Shape{sizes.batch, directions(), sizes.hidden}
                                      : Shape{directions(), sizes.batch, sizes.hidden};
  require(kWeights, fmt::format("the weights for an input of {} features", x[2]),
          {directions(), rows, x[2]});
  require(kRecurrence, "the recurrence weights", {directions(), rows, sizes.hidden});
  require(kBias, "the bias", {directions(), 2 * rows});
  require(kLengths, "the sequence lengths", {sizes.batch});
  require(kHidden, "the initial hidden state", state);
  require(kCell, "the initial cell state", state);
  require(kPeepholes, "the peephole weights", {directions(), 3 * sizes.hidden});
  return sizes;
}

RecurrentLayer::Pass RecurrentLayer::run_direction(Trace& trace, const Terms& inputs,
                                                   const Sizes& sizes, Term active,
                                                   int64_t index) const {
  const auto own = [&](Input input) { return entry(trace, inputs[input], index); };
  const Term biases = own(kBias);
  const Term projected =
      nn::affine(trace, inputs[kX], nn::transposed_matrices(trace, own(kWeights)),
                 gates(trace, biases, 0, gates_, sizes.hidden));
  const size_t activation_count = activations_.size() / directions();
  const Step step = make_step(
      trace,
      {.size = sizes.hidden,
       .recurrence = nn::transposed_matrices(trace, own(kRecurrence)),
       .bias = gates(trace, biases, gates_, 2 * gates_, sizes.hidden),
       .peepholes = own(kPeepholes),
       .activations = std::span(activations_).subspan(index * activation_count, activation_count)});

  const bool is_reversed = direction_ == Direction::Reverse || index == 1;
  State state{own(kHidden), own(kCell)};
  Terms outputs(sizes.steps);
  for (int64_t i = 0; i < sizes.steps; ++i) {
    const int64_t time = is_reversed ? sizes.steps - 1 - i : i;
    const State next = step(nn::part(trace, projected, 0, time, sizes.batch), state);
    const Term is_active = entry(trace, active, time);
    state = {advanced(trace, is_active, next.hidden, state.hidden),
             advanced(trace, is_active, next.cell, state.cell)};
    outputs[time] = next.hidden;
  }
  const Shape shape = {sizes.steps, sizes.batch, sizes.hidden};
  Term sequence = outputs.empty() ? nn::zeros(trace, shape, projected)
                                  : trace.reshape(nn::concat(trace, outputs, 0), shape);
  sequence = advanced(trace, active, sequence, trace.scalar(0, sequence));
  return {trace.reshape(sequence, {sizes.steps, 1, sizes.batch, sizes.hidden}),
          {with_leading_axis(trace, state.hidden), with_leading_axis(trace, state.cell)}};
}

Terms RecurrentLayer::expand(Trace& trace, InputList<Term> inputs) const {
  Terms all(inputs.begin(), inputs.end());
  all.resize(kPeepholes + 1);
  const Sizes sizes = check_shapes(trace, all);
  const auto swap_layout = [&](Term x) {
    return x && is_batch_first_ ? trace.transpose(x, {1, 0, 2}) : x;
  };
  trace.limits().require_iterations(sizes.steps);
  const auto initial = [&](Input input) {
    return all[input] ? swap_layout(all[input])
                      : nn::zeros(trace, {directions(), sizes.batch, sizes.hidden}, all[kX]);
  };
  all[kHidden] = initial(kHidden);
  all[kCell] = has_cell() ? initial(kCell) : Term{};
  all[kX] =
      trace.reshape(swap_layout(all[kX]), {sizes.steps * sizes.batch, trace.shape(all[kX])[2]});
  const Term active =
      all[kLengths] ? active_steps(trace, all[kLengths], sizes.steps, sizes.batch) : Term{};

  Terms sequences;
  Terms hiddens;
  Terms cells;
  for (int64_t index = 0; index < directions(); ++index) {
    const Pass pass = run_direction(trace, all, sizes, active, index);
    sequences.push_back(pass.sequence);
    hiddens.push_back(pass.last.hidden);
    cells.push_back(pass.last.cell);
  }
  const Term sequence = nn::concat(trace, sequences, 1);
  return {is_batch_first_ ? trace.transpose(sequence, {2, 0, 1, 3}) : sequence,
          swap_layout(nn::concat(trace, hiddens, 0)),
          has_cell() ? swap_layout(nn::concat(trace, cells, 0)) : Term{}};
}

void add_recurrent_ops(OpList& list) {
  list.add<Rnn>("RNN", {3, 6, 2});
  list.add<Gru>("GRU", {3, 6, 2});
  list.add<Lstm>("LSTM", {3, 8, 3});
}

}  // namespace plumb
