// UNIDIRECTIONAL_SEQUENCE_LSTM, as a Scan. ONNX's LSTM cannot clip the cell's state, which every
// converted Keras layer does, nor project or normalize.

#include <utility>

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

// In an LSTM of integers: the intermediate tensor for a step's result, and where the 16 bits of a
// gate's sum saturate.
constexpr size_t kStepResult = 4;
constexpr float kLargestSum = 8;

enum Gate : size_t { kInputGate, kForgetGate, kCellGate, kOutputGate };

class SequenceLstm {
 public:
  explicit SequenceLstm(Operator& op)
      : op_(op), outer_(op.draft()), options_(op.options<wire::Lstm>(wire::Options::Lstm)) {
    op.require_inputs({0, kOutputState, kCellState});
    if (options_.has_diagonal_recurrence()) {
      fail(ErrorKind::Unsupported, "an LSTM with diagonal recurrent weights is not supported");
    }
    if (is_quantized() && (op.input_info(0).dtype != DType::Int8 || is_normalized() ||
                           op.has(kProjectionWeights) || op.has(kPeepholes + kForgetGate))) {
      fail(ErrorKind::Unsupported,
           "an LSTM of integers is supported for int8, and without peepholes, projection or "
           "normalization. Check the float or the dynamic-range model");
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
      // With a mere list, ONNX Runtime would fuse the two into a quantized Gemm that it cannot
      // load.
      terms =
          outer_.apply("Add", {terms, outer_.unsqueeze(stacked(of_each_gate(kBiases)), {0, 1})});
    }
    terms = is_quantized() ? outer_.clip(terms, -kLargestSum, kLargestSum) : terms;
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
  bool is_quantized() const { return op_.input_info(0).dtype != DType::Float32; }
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

  /// These weights side by side, as levels with a scale for each column, if they are all quantized.
  std::optional<QuantizedConstant> levels_of(const std::vector<size_t>& inputs) {
    ValueIds parts;
    std::vector<float> scales;
    for (const size_t input : inputs) {
      const std::optional<QuantizedConstant> stored =
          op_.symmetric_weights(input, op_.plain(input), 0);
      if (!stored || stored->levels.rank() != 2) {
        return std::nullopt;
      }
      parts.push_back(outer_.constant(stored->levels));
      const std::span<const float> own = stored->quantization.scales.values<float>();
      for (size_t row = 0; std::cmp_less(row, stored->levels.shape()[0]); ++row) {
        scales.push_back(own[row % own.size()]);
      }
    }
    const Tensor& levels = outer_[outer_.transpose(outer_.concat(parts), {1, 0})].constant;
    if (!levels) {
      fail(ErrorKind::BadShape, "the weights of its gates differ in shape");
    }
    return QuantizedConstant{
        levels, {Tensor::vector(scales), Tensor(DType::Int8, {std::ssize(scales)}), 1}};
  }

  /// `x`, a value of `draft`, times these weights side by side.
  ValueId product(Draft& draft, ValueId x, const std::vector<size_t>& inputs) {
    if (const std::optional<QuantizedConstant> stored = levels_of(inputs)) {
      return is_quantized()
                 ? draft.apply("MatMul", {x, draft.dequantize(*stored)})
                 : hybrid_product(draft, x, {*stored, !options_.quantizes_asymmetrically()});
    }
    const ValueId weights = outer_.transpose(stacked(inputs), {1, 0});
    return draft.apply("MatMul", {x, &draft == &body_ ? inner(weights) : weights});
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

  /// `x` rounded to the levels of one tensor, which are then taken for another's.
  ValueId rounded(ValueId x, const TensorInfo& written, const TensorInfo& read) {
    for (const TensorInfo* tensor : {&written, &read}) {
      if (!tensor->quantization || tensor->quantization->scales.size() != 1) {
        fail(ErrorKind::Malformed, "tensor '{}' needs one scale", tensor->name);
      }
    }
    return body_.dequantize(body_.quantize(x, *written.quantization), *read.quantization);
  }

  /// The cell's state saturates at the ends of its 16 bits. Its steps are too fine to matter.
  float cell_bound() const {
    const std::optional<Quantization>& cell = op_.input_info(kCellState).quantization;
    if (!is_quantized() || !cell) {
      return options_.cell_clip();
    }
    const float largest = cell->scales.values<float>().front() * INT16_MAX;
    return options_.cell_clip() > 0 ? std::min(options_.cell_clip(), largest) : largest;
  }

  ValueId activated(ValueId x) {
    if (options_.activation() == wire::Activation::Tanh || is_quantized()) {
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
    const ValueId cell = clipped(body_.apply("Add", {old, fresh}), cell_bound());
    const ValueId output =
        projected(body_.apply("Mul", {opening(kOutputGate, cell), activated(cell)}));
    if (!is_quantized()) {
      return std::move(body_).finish_body({output, cell, output});
    }
    const TensorInfo& own = op_.inner_info(kStepResult);
    const ValueId fed_back = rounded(output, own, op_.input_info(kOutputState));
    const ValueId given = rounded(output, own, op_.output_info());
    return std::move(body_).finish_body({fed_back, cell, given});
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
