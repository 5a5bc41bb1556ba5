// Recurrent layers and attention.

#include <cmath>

#include "formats/openvino/layer.h"
#include "support/error.h"

namespace plumb::openvino {
namespace {

/// A cell, or a whole sequence, of an LSTM, a GRU or a plain RNN. OpenVINO has the batch first in
/// every tensor, and ONNX second.
class Recurrence {
 public:
  explicit Recurrence(Layer& layer)
      : layer_(layer),
        draft_(layer.draft()),
        kind_(layer.type().substr(0, layer.type().starts_with("LSTM") ? 4 : 3)),
        is_cell_(layer.type().ends_with("Cell")),
        state_count_(kind_ == "LSTM" ? 2 : 1),
        first_weights_(1 + state_count_ + (is_cell_ ? 0 : 1)),
        width_(element_count(Shape{layer.integer("hidden_size")})) {}

  ValueIds translate() {
    ValueIds inputs = {
        first_two_exchanged(0), in_gate_order(first_weights_), in_gate_order(first_weights_ + 1),
        biases(), is_cell_ ? kNone : draft_.cast(layer_.input(1 + state_count_), DType::Int32)};
    for (size_t state = 1; state <= state_count_; ++state) {
      inputs.push_back(first_two_exchanged(state));
    }
    const ValueIds results = draft_.apply(kind_, inputs, attributes(), 1 + state_count_);
    ValueIds outputs;
    if (!is_cell_) {
      outputs.push_back(draft_.transpose(results[0], {2, 1, 0, 3}));
    }
    for (size_t state = 1; state <= state_count_; ++state) {
      outputs.push_back(is_cell_ ? draft_.squeeze(results[state], {0})
                                 : draft_.transpose(results[state], {1, 0, 2}));
    }
    return outputs;
  }

 private:
  Attributes attributes() const {
    const std::string direction = layer_.word("direction", "forward");
    const std::string usual =
        kind_ == "LSTM" ? "sigmoid,tanh,tanh" : (kind_ == "GRU" ? "sigmoid,tanh" : "tanh");
    std::string activations = layer_.word("activations", usual);
    std::erase(activations, ' ');
    Attributes list = {{"hidden_size", width_}, {"direction", direction}};
    if (kind_ == "RNN" && activations == "relu") {
      list.set("activations",
               std::vector<std::string>(direction == "bidirectional" ? 2 : 1, "Relu"));
    } else if (activations != usual && !activations.empty()) {
      layer_.refuse("activations");
    }
    if (layer_.real("clip", 0) != 0) {
      layer_.refuse("clip");
    }
    if (layer_.word("weights_format", "fico") != "fico" || layer_.has(first_weights_ + 3)) {
      fail(ErrorKind::Unsupported,
           "{} of opset1, with peepholes or another order of gates, is not supported",
           layer_.type());
    }
    if (resets_late()) {
      list.set("linear_before_reset", int64_t{1});
    }
    return list;
  }

  bool resets_late() const { return kind_ == "GRU" && layer_.flag("linear_before_reset"); }

  ValueId first_two_exchanged(size_t input) {
    return is_cell_ ? draft_.unsqueeze(layer_.input(input), {0})
                    : draft_.transpose(layer_.input(input), {1, 0, 2});
  }

  ValueId with_directions(size_t input) {
    return is_cell_ ? draft_.unsqueeze(layer_.input(input), {0}) : layer_.input(input);
  }

  ValueId gate(ValueId x, int64_t position) {
    return draft_.apply("Slice",
                        {x, draft_.integers({position * width_}),
                         draft_.integers({(position + 1) * width_}), draft_.integers({1})});
  }

  /// An LSTM's gates are forget, input, cell and output here, and input, output, forget and cell
  /// in ONNX.
  ValueId in_gate_order(size_t input) {
    const ValueId x = with_directions(input);
    return kind_ == "LSTM" ? draft_.concat({gate(x, 1), gate(x, 3), gate(x, 0), gate(x, 2)}, 1) : x;
  }

  /// ONNX has a second set, for the recurrence. OpenVINO has the sums, but for a late reset's.
  ValueId biases() {
    if (!layer_.has(first_weights_ + 2)) {
      return kNone;
    }
    const ValueId own = in_gate_order(first_weights_ + 2);
    const auto zeros_like = [&](ValueId x) {
      return draft_.apply("Expand", {draft_.scalar(0, x), draft_.apply("Shape", {x})});
    };
    if (!resets_late()) {
      return draft_.concat({own, zeros_like(own)}, 1);
    }
    const ValueId none = zeros_like(gate(own, 0));
    return draft_.concat({gate(own, 0), gate(own, 1), gate(own, 2), none, none, gate(own, 3)}, 1);
  }

  Layer& layer_;
  Draft& draft_;
  std::string kind_;  // ONNX's operator
  bool is_cell_;
  size_t state_count_;
  size_t first_weights_;
  int64_t width_;
};

/// True where a query may see a key: not those that come after it.
ValueId causal_mask(Draft& draft, ValueId scores) {
  const ValueId sizes = draft.pick(draft.apply("Shape", {scores}), {-2, -1});
  const ValueId ones = draft.apply("Expand", {draft.constant(Tensor::scalar<int64_t>(1)), sizes});
  return draft.cast(draft.apply("Trilu", {ones}, {{"upper", int64_t{0}}}), DType::Bool);
}

ValueIds attention(Layer& layer) {
  constexpr size_t kMask = 3;
  constexpr size_t kScale = 4;
  if (layer.has(kScale + 1)) {
    fail(ErrorKind::Unsupported, "{} with sinks is not supported", layer.type());
  }
  Draft& draft = layer.draft();
  const ValueIds x = layer.inputs(3);
  const ValueId depth =
      draft.cast(draft.pick(draft.apply("Shape", {x[0]}), {-1}), draft.type_of(x[0]));
  const ValueId scale = layer.has(kScale)
                            ? layer.input(kScale)
                            : draft.apply("Reciprocal", {draft.apply("Sqrt", {depth})});
  ValueId scores =
      draft.apply("MatMul", {draft.apply("Mul", {x[0], scale}), transposed_matrices(draft, x[1])});
  const ValueId mask = layer.flag("causal") ? causal_mask(draft, scores)
                                            : (layer.has(kMask) ? layer.input(kMask) : kNone);
  // A scalar stands for no mask, so that a scale can follow it.
  if (mask != kNone && draft[mask].shape != Shape()) {
    scores = draft.type_of(mask) == DType::Bool
                 ? draft.apply("Where", {mask, scores, draft.scalar(-HUGE_VAL, scores)})
                 : draft.apply("Add", {scores, mask});
  }
  return {draft.apply("MatMul", {draft.apply("Softmax", {scores}, {{"axis", int64_t{-1}}}), x[2]})};
}

}  // namespace

void add_sequence_rules(Rules& rules) {
  for (const std::string_view type :
       {"GRUCell", "GRUSequence", "LSTMCell", "LSTMSequence", "RNNCell", "RNNSequence"}) {
    rules[type] = [](Layer& layer) { return Recurrence(layer).translate(); };
  }
  rules["ScaledDotProductAttention"] = attention;
}

}  // namespace plumb::openvino
