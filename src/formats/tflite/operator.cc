#include "formats/tflite/operator.h"

#include "support/error.h"

namespace plumb::tflite {

void Operator::require_inputs(std::initializer_list<size_t> inputs) const {
  for (const size_t input : inputs) {
    if (!has(input)) {
      fail(ErrorKind::Malformed, "it lacks input {}, which it needs", input);
    }
  }
}

Edges Operator::inputs() {
  for (size_t input = 0; input < input_count(); ++input) {
    require_inputs({input});
  }
  return edges(0, input_count());
}

const TensorInfo& Operator::input_info(size_t input) const {
  require_inputs({input});
  return file_.tensors()[info_.inputs[input]];
}

const TensorInfo& Operator::inner_info(size_t position) const {
  const flatbuffers::Vector<int32_t>* inner = info_.def->inner_tensors();
  if (inner == nullptr || position >= inner->size() ||
      static_cast<size_t>(inner->Get(position)) >= file_.tensors().size()) {
    fail(ErrorKind::Malformed, "it lacks intermediate tensor {}, which it needs", position);
  }
  return file_.tensors()[inner->Get(position)];
}

const void* Operator::options_table(wire::Options kind) const {
  // A table without fields: a vtable of 4 bytes, for a table of 4 that lies 4 bytes after it.
  alignas(int32_t) static constexpr std::array<uint8_t, 8> kEmpty = {4, 0, 4, 0, 4, 0, 0, 0};
  const bool has_own = info_.def->options_type() == kind && info_.def->options() != nullptr;
  return has_own ? info_.def->options() : &kEmpty[4];
}

std::span<const uint8_t> Operator::custom_options() const {
  const flatbuffers::Vector<uint8_t>* bytes = info_.def->custom_options();
  return bytes != nullptr ? std::span(bytes->data(), bytes->size()) : std::span<const uint8_t>();
}

std::optional<QuantizedConstant> Operator::symmetric_weights(size_t input, ValueId weights,
                                                             int64_t channel_axis) const {
  std::optional<QuantizedConstant> stored = draft().quantized_constant(weights);
  if (!stored || stored->levels.size() == 0 || !input_info(input).quantization) {
    return std::nullopt;
  }
  Quantization& quantization = stored->quantization;
  if (stored->levels.dtype() == DType::Int4) {
    // ONNX's integer products take bytes.
    stored->levels = stored->levels.converted(DType::Int8);
    quantization.zeros = quantization.zeros.converted(DType::Int8);
  }
  const Shape zeros = quantization.zeros.to_int64s();
  if (stored->levels.dtype() != DType::Int8 || zeros != Shape(zeros.size(), 0) ||
      (zeros.size() > 1 && quantization.axis != channel_axis)) {
    fail(ErrorKind::Unsupported,
         "this {} is supported with float weights, or with symmetric int8 ones", type());
  }
  return stored;
}

ValueId Operator::activated(ValueId x, wire::Activation activation) const {
  switch (activation) {
    case wire::Activation::None:
      return x;
    case wire::Activation::Relu:
      return draft().apply("Relu", {x});
    case wire::Activation::ReluMinus1To1:
      return draft().clip(x, -1, 1);
    case wire::Activation::Relu6:
      return draft().clip(x, 0, 6);
    default:
      // LiteRT's kernels differ in whether they apply or ignore the others.
      fail(ErrorKind::Unsupported, "{} is supported with a fused ReLU or none, and not with {}",
           type(), wire::EnumNameActivation(activation));
  }
}

}  // namespace plumb::tflite
