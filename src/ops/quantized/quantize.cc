#include "ops/quantized/quantize.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/nn/layer_rules.h"
#include "ops/quantized/family.h"
#include "ops/registry.h"
#include "support/error.h"

namespace plumb {
namespace {

/// Which scale and zero point serve which element. The data is seen as outer x length x inner.
struct Sharing {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
  int64_t block = 0;  ///< If positive, each run of this many along `length` has its own.

  /// Calls `action(element, parameter)` for every element, in order.
  template <typename Action>
  void for_each(Action action) const {
    const int64_t blocks = block > 0 ? (length + block - 1) / block : 0;
    const int64_t step = block > 0 ? 1 : 0;
    for (int64_t row = 0; inner > 0 && row < outer * length; ++row) {
      const int64_t index = row % length;
      const int64_t first = block > 0 ? (row / length * blocks + index / block) * inner : index;
      for (int64_t i = 0; i < inner; ++i) {
        action(row * inner + i, first + i * step);
      }
    }
  }
};

std::optional<DType> read_type(OpReader& reader, std::string_view name) {
  const auto code = reader.get<int64_t>(name, 0);
  return code == 0 ? std::nullopt : std::optional(dtype_from_onnx(code));
}

void require_quantized(DType type) {
  if (!is_quantized_type(type) && type != DType::Int32) {
    fail(ErrorKind::Unsupported,
         "quantized values must be 4-, 8- or 16-bit integers, int32 or 8-bit floats, not {}",
         name_of(type));
  }
}

/// ONNX's text adds the zero point of 8-bit floats, but its implementations ignore or refuse it.
void require_no_float8_offset(const Tensor& zero_point) {
  if (!is_float8(zero_point.dtype())) {
    return;
  }
  for (const double value : zero_point.to_doubles()) {
    if (value != 0) {
      fail(ErrorKind::Unsupported,
           "the zero point holds {}, but must be 0 for {}; quantize the model symmetrically", value,
           name_of(zero_point.dtype()));
    }
  }
}

template <typename Action>
void dispatch_quantized(DType type, Action&& action) {
  dispatch<uint8_t, int8_t, uint16_t, int16_t, int32_t, Int4, UInt4, Float8E4M3, Float8E5M2>(
      type, action);
}

/// The number that a quantized element is.
template <typename T>
auto number_in(T element) {
  if constexpr (is_float8(kDTypeOf<T>)) {
    return static_cast<float>(element);
  } else if constexpr (is_4_bit(kDTypeOf<T>)) {
    return int64_t{element.value};
  } else {
    return int64_t{element};
  }
}

/// `steps`, rounded to even, from `zero_point`. It avoids std::rint and branches on the value, each
/// of which would cost more than all the rest.
template <typename T>
T level_of(double steps, int64_t zero_point, int64_t least = std::numeric_limits<T>::min(),
           int64_t most = std::numeric_limits<T>::max()) {
  constexpr double kBeyondAnyRange = 0x1p40;
  constexpr double kLosesFractions = 0x1.8p52;
  if (!(std::abs(steps) < kBeyondAnyRange)) {
    steps = std::isnan(steps) ? 0 : std::copysign(kBeyondAnyRange, steps);
  }
  const auto whole = static_cast<int64_t>(steps + kLosesFractions - kLosesFractions);
  return static_cast<T>(std::min(std::max(whole + zero_point, least), most));
}

/// Integers saturate whatever `saturates` says.
template <typename T>
T element_at(float steps, T zero_point, bool saturates) {
  if constexpr (is_float8(kDTypeOf<T>)) {
    return saturates ? T(steps) : T::without_saturation(steps);
  } else if constexpr (std::is_same_v<T, Int4>) {
    return {level_of<int8_t>(steps, zero_point.value, -8, 7)};
  } else if constexpr (std::is_same_v<T, UInt4>) {
    return {level_of<uint8_t>(steps, zero_point.value, 0, 15)};
  } else {
    return level_of<T>(steps, zero_point);
  }
}

/// What QuantizeLinear and DequantizeLinear share. The inputs are the data, the scale and an
/// optional zero point: one for the tensor, for each entry of an axis, or for each block.
class LinearMap : public PlainOp {
 public:
  explicit LinearMap(OpReader& reader)
      : PlainOp(reader.spec()),
        axis_(reader.get<int64_t>("axis", 1)),
        block_(nn::read_size(reader, "block_size", 0, 0)),
        output_type_(read_type(reader, "output_dtype")) {}

  std::vector<Shape> output_shapes(Operands inputs) const final {
    const Shape& scale = inputs[1].shape;
    sharing(inputs[0].shape, scale);
    if (inputs[2] && (element_count(scale) != 1 || element_count(inputs[2].shape) != 1)) {
      nn::require_shape("the zero point", inputs[2].shape, scale);
    }
    require_no_float8_offset(inputs[2].value);
    return {inputs[0].shape};
  }

  /// Whether it computes in float32 and saturates, for quantized values of this type.
  virtual bool is_usual_for(DType /*type*/) const { return true; }

  std::optional<size_t> scale_axis(size_t rank) const {
    const auto axes = static_cast<int64_t>(rank);
    if (block_ > 0 || axis_ < -axes || axis_ >= axes) {
      return std::nullopt;
    }
    return resolve_axis(axis_, rank);
  }

 protected:
  std::optional<DType> output_type() const { return output_type_; }

  Sharing sharing(const Shape& data, const Shape& scale) const {
    if (element_count(scale) == 1) {
      return {.inner = element_count(data)};
    }
    const size_t axis = resolve_axis(axis_, data.size());
    Shape expected = {data[axis]};
    if (block_ > 0) {
      expected = data;
      expected[axis] = (data[axis] + block_ - 1) / block_;
    }
    nn::require_shape(fmt::format("the scale for axis {} of {}", axis, to_string(data)), scale,
                      expected);
    return {element_count(nn::axes_before(data, axis)), data[axis],
            element_count(nn::axes_from(data, axis + 1)), block_};
  }

 private:
  int64_t axis_;
  int64_t block_;
  std::optional<DType> output_type_;
};

/// Ties round to even. NaN stays in an 8-bit float, and becomes the zero point in an integer. It
/// divides in float32, even for float16 inputs, unless `precision` says otherwise.
class QuantizeLinear final : public LinearMap {
 public:
  explicit QuantizeLinear(OpReader& reader)
      : LinearMap(reader),
        precision_(read_type(reader, "precision").value_or(DType::Float32)),
        saturates_(reader.flag("saturate", true)) {
    if (!is_float(precision_) || precision_ == DType::Float64) {
      fail(ErrorKind::Unsupported, "'precision' is {}, but must be float32 or a narrower float",
           name_of(precision_));
    }
  }

  Traits traits() const override { return {.float32_only = true, .quantizes = true}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    const DType type =
        inputs[2] != DType::Undefined ? inputs[2] : output_type().value_or(DType::UInt8);
    if (type != output_type().value_or(type)) {
      fail(ErrorKind::Malformed, "'output_dtype' is {}, but the zero point is {}",
           name_of(output_type().value_or(type)), name_of(type));
    }
    require_quantized(type);
    return {type};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    require_no_float8_offset(inputs[2]);
    const Tensor data = inputs[0].converted(precision_).converted(DType::Float32);
    const Tensor scales = inputs[1].converted(precision_).converted(DType::Float32);
    const float* x = data.values<float>().data();
    const float* scale = scales.values<float>().data();
    dispatch_quantized(outputs[0].dtype(), [&]<typename T>(T /*type*/) {
      const T* zero = inputs[2] ? inputs[2].values<T>().data() : nullptr;
      T* y = outputs[0].mutable_values<T>().data();
      sharing(data.shape(), scales.shape())
          .for_each([=, type = precision_, saturates = saturates_](int64_t i, int64_t parameter) {
            y[i] = element_at(round_to(type, x[i] / scale[parameter]),
                              zero != nullptr ? zero[parameter] : T{}, saturates);
          });
    });
  }

  bool is_usual_for(DType type) const override {
    return precision_ == DType::Float32 && (saturates_ || !is_float8(type));
  }

 private:
  DType precision_;
  bool saturates_;
};

class DequantizeLinear final : public LinearMap {
 public:
  explicit DequantizeLinear(OpReader& reader) : LinearMap(reader) {}

  Traits traits() const override { return {.float32_only = true, .dequantizes = true}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_quantized(nn::shared_type(inputs, {0, 2}));
    nn::require_floats(inputs, {1});
    const DType type = output_type().value_or(inputs[1]);
    if (carrier_of(type) != DType::Float32) {
      fail(ErrorKind::Malformed, "the result would be {}, but must be float32 or a narrower float",
           name_of(type));
    }
    return {type};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    require_no_float8_offset(inputs[2]);
    const Tensor scales = inputs[1].converted(DType::Float32);
    const float* scale = scales.values<float>().data();
    float* y = outputs[0].mutable_values<float>().data();
    dispatch_quantized(inputs[0].dtype(), [&]<typename T>(T /*type*/) {
      const T* x = inputs[0].values<T>().data();
      const T* zero = inputs[2] ? inputs[2].values<T>().data() : nullptr;
      sharing(inputs[0].shape(), scales.shape()).for_each([&](int64_t i, int64_t parameter) {
        const bool has_offset = zero != nullptr && !is_float8(kDTypeOf<T>);
        const auto steps = number_in(x[i]) - (has_offset ? number_in(zero[parameter]) : 0);
        y[i] = static_cast<float>(steps) * scale[parameter];
      });
    });
  }
};

/// Quantizes to uint8 over the input's own range, widened to hold zero.
class DynamicQuantizeLinear final : public CompositeOp {
 public:
  explicit DynamicQuantizeLinear(OpReader& reader) : CompositeOp(reader.spec()) {}

  Traits traits() const override { return {.float32_only = true}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::require_floats(inputs, {0});
    return {DType::UInt8, DType::Float32, DType::UInt8};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    constexpr double kLevels = 255;
    const Term x = inputs[0];
    const Term zero = trace.scalar(0, x);
    const Attributes to_scalar = {{"keepdims", int64_t{0}}};
    const Term least = trace.apply("Min", {trace.apply("ReduceMin", {x}, to_scalar), zero});
    const Term most = trace.apply("Max", {trace.apply("ReduceMax", {x}, to_scalar), zero});
    const Term range =
        trace.apply("Where", {trace.apply("Equal", {most, least}), trace.scalar(1, x),
                              trace.apply("Sub", {most, least})});
    const Term scale = trace.apply("Div", {range, trace.scalar(kLevels, x)});
    const Term zero_point = trace.apply("QuantizeLinear", {trace.apply("Neg", {least}), scale});
    // In these steps, all that depends on the data is arithmetic, which the engine fuses.
    const Term loses_fractions = trace.scalar(0x1.8p23, x);
    const Term rounded = trace.apply("Add", {trace.apply("Div", {x, scale}), loses_fractions});
    const Term excess =
        trace.apply("Sub", {loses_fractions, trace.cast(zero_point, trace.dtype(x))});
    const Term levels = trace.apply("Sub", {rounded, excess});
    return {trace.apply("QuantizeLinear", {levels, trace.scalar(1, x)}), scale, zero_point};
  }
};

}  // namespace

std::optional<QuantParams> quant_params_of(const Trace& trace, const Trace::Step& step) {
  const auto* op = dynamic_cast<const LinearMap*>(step.op.get());
  if (op == nullptr) {
    return std::nullopt;
  }
  const DType dtype = trace.dtype(is_quantize(*op) ? step.outputs[0] : step.inputs[0]);
  const Operand& scale = trace[step.inputs[1]];
  const Operand& zero = trace[InputList<Term>(step.inputs)[2]];
  if (!is_quantized_type(dtype) || !op->is_usual_for(dtype) || !scale.value ||
      scale.value.size() != 1 || (zero && !zero.value)) {
    return std::nullopt;
  }
  return QuantParams::of(dtype, scale.value.converted(DType::Float32).values<float>()[0],
                         zero ? static_cast<int32_t>(zero.value.to_int64()) : 0);
}

std::optional<size_t> scale_axis(const Op& op, size_t rank) {
  return dynamic_cast<const LinearMap&>(op).scale_axis(rank);
}

void add_quantize_ops(OpList& list) {
  // ONNX Runtime's quantizer writes its own domain for 16 bits before opset 21.
  for (const std::string_view domain : {"", "com.microsoft"}) {
    list.add<QuantizeLinear>("QuantizeLinear", {2, 3}, domain);
    list.add<DequantizeLinear>("DequantizeLinear", {2, 3}, domain);
  }
  list.add<DynamicQuantizeLinear>("DynamicQuantizeLinear", {1, 1, 3});
}

}  // namespace plumb
