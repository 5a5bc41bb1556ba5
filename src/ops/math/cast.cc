// Operators that keep every value, and change at most its type.

#include "ops/array/strided.h"
#include "ops/math/family.h"
#include "ops/trace.h"
#include "support/error.h"
#include "tensor/low_bit_tensors.h"

namespace plumb {
namespace {

/// Whether what is too large for an 8-bit float becomes its largest number.
bool read_saturation(OpReader& reader) {
  reader.ignore("round_mode");  // It is for float8e8m0 alone.
  return reader.flag("saturate", true);
}

class Cast final : public PlainOp {
 public:
  explicit Cast(OpReader& reader)
      : PlainOp(reader.spec()),
        to_(dtype_from_onnx(reader.require<int64_t>("to"))),
        saturates_(read_saturation(reader)) {}

  Traits traits() const override { return {.role = Role::Rearranges, .reads_bits = true}; }
  std::vector<DType> output_types(InputTypes /*inputs*/) const override { return {to_}; }
  std::vector<Shape> output_shapes(Operands inputs) const override { return {inputs[0].shape}; }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const bool saturates = saturates_ && inputs[0].dtype() != to_;
    (saturates ? convert_elements : convert_without_saturation)(inputs[0], outputs[0]);
  }

 private:
  DType to_;
  bool saturates_;
};

/// Composite, so that a constant is cast beforehand even if the tensor it is to match is computed.
class CastLike final : public CompositeOp {
 public:
  explicit CastLike(OpReader& reader)
      : CompositeOp(reader.spec()), saturates_(read_saturation(reader)) {}

  Traits traits() const override { return {.role = Role::Rearranges}; }
  std::vector<DType> output_types(InputTypes inputs) const override { return {inputs[1]}; }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const DType type = trace.dtype(inputs[1]);
    if (is_float8(type) && !saturates_) {
      return {trace.apply("Cast", {inputs[0]},
                          {{"to", static_cast<int64_t>(type)}, {"saturate", int64_t{0}}})};
    }
    return {trace.apply("Identity", {inputs[0]})};
  }

 private:
  bool saturates_;
};

class BitCast final : public PlainOp {
 public:
  explicit BitCast(OpReader& reader)
      : PlainOp(reader.spec()), to_(dtype_from_onnx(reader.require<int64_t>("to"))) {}

  // The bits of a float32 have no narrow counterpart.
  Traits traits() const override { return {.float32_only = true, .reads_bits = true}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    if (bits_of(inputs[0]) != bits_of(to_)) {
      fail(ErrorKind::Malformed, "the bits of {} cannot be read as {}, which has another width",
           name_of(inputs[0]), name_of(to_));
    }
    return {to_};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override { return {inputs[0].shape}; }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    if (to_ == DType::Bool || is_4_bit(to_)) {
      // A stored bool is 0 or 1, whatever the byte was, and an int4 has its sign extended.
      const Tensor bytes = Tensor::borrow(DType::UInt8, inputs[0].shape(), inputs[0].data());
      convert_elements(bytes, outputs[0]);
    } else {
      copy_all(inputs[0], outputs[0]);
    }
  }

 private:
  DType to_;
};

/// At inference, it drops nothing.
class Dropout final : public CompositeOp {
 public:
  explicit Dropout(OpReader& reader) : CompositeOp(reader.spec()) {
    reader.ignore(reader.opset() < 12 ? "ratio" : "seed");
  }

  Traits traits() const override { return {.role = Role::Rearranges, .shape_inputs = {1, 2}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 1, TypeClass::Float);
    require_class(inputs, 2, TypeClass::Bool);
    return {inputs[0], spec().opset < 10 ? inputs[0] : DType::Bool};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const bool is_training = inputs[2] && trace[inputs[2]].value.to_int64() != 0;
    if (is_training && (!inputs[1] || trace[inputs[1]].value.to_double() != 0)) {
      fail(ErrorKind::Unsupported,
           "Dropout in training mode is random; export the model in evaluation mode");
    }
    Terms outputs = {trace.apply("Identity", {inputs[0]})};
    if (output_count() > 1) {
      const Term kept = trace.constant(Tensor::scalar(true));
      outputs.push_back(trace.apply("Expand", {kept, trace.integers(trace.shape(inputs[0]))}));
    }
    return outputs;
  }
};

}  // namespace

void add_cast_ops(OpList& list) {
  list.add<Cast>("Cast");
  list.add<CastLike>("CastLike", {2, 2});
  list.add<BitCast>("BitCast");
  list.add<Dropout>("Dropout", {1, 3, 2});
}

}  // namespace plumb
