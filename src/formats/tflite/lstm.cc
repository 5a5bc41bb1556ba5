// UNIDIRECTIONAL_SEQUENCE_LSTM, as a Scan. ONNX's LSTM cannot clip the cell's state, which every
// converted Keras layer does, nor project or normalize.

#include <utility>

#include "formats/draft/formulas.h"
#include "formats/tflite/dynamic_range.h"
#include "formats/tflite/operator.h"
#include "support/error.h"

namespace plumb::tflite {
namespace {

// The inputs. Each of the first five is followed by the others of its kind, in the order of `Gate`.
// The cell gate has no peephole.
constexpr size_t kInputWeights = 1;
constexpr size_t kRecurrentWeights = 5;
constexpr size_t kPeepholes = 9;
constexpr size_t kBiases = 12;
constexpr size_t kNormGains = 20;
constexpr size_t kProjectionWeights = 16;
constexpr size_t kProjectionBias = 17;
constexpr size_t kOutputState = 18;
constexpr size_t kCellState = 19;

enum Gate : size_t { kInputGate, kForgetGate, kCellGate, kOutputGate };

class SequenceLstm {
 public:
  explicit SequenceLstm(Operator& op)
      : op_(op), outer_(op.draft()), options_(op.options<wire::Lstm>(wire::Options::Lstm)) {
    op.require_inputs({0, kOutputState, kCellState});
    if (options_.has_diagonal_recurrence()) {
      fail(ErrorKind::Unsupported, "an LSTM with diagonal recurrent weights is not supported");
    }
    if (op.input_info(0).dtype != DType::Float32) {
      fail(ErrorKind::Unsupported,
           "an LSTM of integers is not supported: it rounds inside its cell in ways that plumb "
           "does not reproduce. Check the float or the dynamic-range model");
    }
    // Without weights for the input gate, that gate is one less the forget gate.
    for (size_t gate = op.has(kInputWeights) ? kInputGate : kForgetGate; gate <= kOutputGate;
         ++gate) {
      op.require_inputs({kInputWeights + gate, kRecurrentWeights + gate, kBiases + gate});
      gates_.push_back(static_cast<Gate>(gate));
    }
    body_.stand_for({op.node().name + "/step"});
  }

  ValueId translate() {
    ValueId terms = product(outer_, op_.plain(0), of_each_gate(kInputWeights));
    if (!is_normalized()) {
      terms = outer_.apply("Add", {terms, stacked(of_each_gate(kBiases))});
    }
    const Shape time_axis = {options_.is_time_major() ? 0 : 1};
    const ValueIds results = outer_.apply("Scan", {state(kOutputState), state(kCellState), terms},
                                          {{"body", step()},
                                           {"num_scan_inputs", int64_t{1}},
                                           {"scan_input_axes", time_axis},
                                           {"scan_output_axes", time_axis}},
                                          3);
    const Facts& x = outer_[op_.plain(0)];
    outer_.demand(results[2], {x.size(0), x.size(1), outer_[op_.plain(kOutputState)].size(-1)});
    return results[2];
  }

 private:
  bool is_normalized() const { return op_.has(kNormGains + kForgetGate); }

  std::vector<size_t> of_each_gate(size_t first) const {
    std::vector<size_t> inputs;
    for (const Gate gate : gates_) {
      inputs.push_back(first + gate);
    }
    return inputs;
  }

  ValueId stacked(const std::vector<size_t>& inputs) {
    ValueIds parts;
    for (const size_t input : inputs) {
      parts.push_back(op_.plain(input));
    }
    return outer_.concat(parts);
  }

  /// `x`, a value of `draft`, times these weights side by side.
  ValueId product(Draft& draft, ValueId x, const std::vector<size_t>& inputs) {
    ValueIds levels;
    std::vector<float> scales;
    for (const size_t input : inputs) {
      const auto hybrid = op_.hybrid_weights(input, op_.plain(input), 0);
      if (hybrid && hybrid->levels.rank() == 2) {
        levels.push_back(outer_.constant(hybrid->levels));
        const std::span<const float> own = hybrid->quantization.scales.values<float>();
        for (size_t row = 0; std::cmp_less(row, hybrid->levels.shape()[0]); ++row) {
          scales.push_back(own[row % own.size()]);
        }
      }
    }
    const ValueId weights = outer_.transpose(
        levels.size() == inputs.size() ? outer_.concat(levels) : stacked(inputs), {1, 0});
    if (levels.size() < inputs.size() || !outer_[weights].constant) {
      return draft.apply("MatMul", {x, &draft == &body_ ? inner(weights) : weights});
    }
    return hybrid_product(draft, x,
                          {{outer_[weights].constant, {.scales = Tensor::vector(scales)}},
                           !options_.quantizes_asymmetrically()});
  }

  /// A row for each item of the batch.
  ValueId state(size_t input) {
    const ValueId batch =
        outer_.pick(op_.shape_of(op_.edge(0)), {options_.is_time_major() ? 1 : 0});
    return outer_.apply("Expand", {op_.plain(input), outer_.concat({batch, outer_.integers({1})})});
  }

  ValueId inner(ValueId outer) {
    if (const std::optional<QuantizedConstant> stored = outer_.quantized_constant(outer)) {
      return body_.dequantize(*stored);
    }
    if (!outer_[outer].constant) {
      fail(ErrorKind::Unsupported, "an LSTM needs constant weights");
    }
    return body_.constant(outer_[outer].constant, "weights");
  }

  ValueId clipped(ValueId x, float bound) { return bound > 0 ? body_.clip(x, -bound, bound) : x; }

  ValueId activated(ValueId x) {
    if (options_.activation() == wire::Activation::Tanh) {
      return body_.apply("Tanh", {x});
    }
    if (options_.activation() != wire::Activation::Relu) {
      fail(ErrorKind::Unsupported, "an LSTM is supported with tanh or ReLU, and not with {}",
           wire::EnumNameActivation(options_.activation()));
    }
    return body_.apply("Relu", {x});
  }

  /// A gate's sum with its peephole and normalization, before its activation.
  ValueId gate_sum(Gate gate, const ValueIds& sums, ValueId cell) {
    constexpr float kNormEpsilon = 1e-8F;
    ValueId sum = sums[gate - gates_.front()];
    if (const size_t peephole = kPeepholes + std::min<size_t>(gate, kCellGate);
        gate != kCellGate && op_.has(peephole)) {
      sum = body_.apply("Add", {sum, body_.apply("Mul", {cell, inner(op_.plain(peephole))})});
    }
    if (!is_normalized()) {
      return sum;
    }
    op_.require_inputs({kNormGains + gate});
    return body_.apply("LayerNormalization",
                       {sum, inner(op_.plain(kNormGains + gate)), inner(op_.plain(kBiases + gate))},
                       {{"epsilon", kNormEpsilon}});
  }

  ValueId projected(ValueId x) {
    if (!op_.has(kProjectionWeights)) {
      return x;
    }
    x = product(body_, x, {kProjectionWeights});
    if (op_.has(kProjectionBias)) {
      x = body_.apply("Add", {x, inner(op_.plain(kProjectionBias))});
    }
    return clipped(x, options_.projection_clip());
  }

  GraphPtr step() {
    const auto parameter = [&](std::string_view role) {
      return body_.input(fmt::format("{}/{}", op_.node().name, role), DType::Float32,
                         Shape{kOpen, kOpen});
    };
    const ValueId last_output = parameter("output");
    const ValueId last_cell = parameter("cell");
    const ValueId terms = parameter("terms");
    const ValueId recurrent = product(body_, last_output, of_each_gate(kRecurrentWeights));
    const ValueIds sums = body_.apply("Split", {body_.apply("Add", {recurrent, terms})},
                                      {{"axis", int64_t{1}}}, gates_.size());
    const auto opening = [&](Gate gate, ValueId cell) {
      return body_.apply("Sigmoid", {gate_sum(gate, sums, cell)});
    };
    const ValueId kept = opening(kForgetGate, last_cell);
    const ValueId admitted = gates_.front() == kInputGate
                                 ? opening(kInputGate, last_cell)
                                 : body_.apply("Sub", {body_.scalar(1, kept), kept});
    const ValueId old = body_.apply("Mul", {kept, last_cell});
    const ValueId fresh =
        body_.apply("Mul", {admitted, activated(gate_sum(kCellGate, sums, kNone))});
    const ValueId cell = clipped(body_.apply("Add", {old, fresh}), options_.cell_clip());
    const ValueId output =
        projected(body_.apply("Mul", {opening(kOutputGate, cell), activated(cell)}));
    return std::move(body_).finish_body({output, cell, output});
  }

  Operator& op_;
  Draft& outer_;
  const wire::Lstm& options_;
  std::vector<Gate> gates_;
  Draft body_;
};

}  // namespace

Edges sequence_lstm(Operator& op) {
  return {SequenceLstm(op).translate()};
}

}  // namespace plumb::tflite
