// Operators that put the contents of windows back into a picture.

#include "ops/nn/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/window.h"
#include "ops/registry.h"
#include "ops/sum.h"
#include "support/error.h"

namespace plumb {
namespace {

/// Adds up overlapping blocks. The input is N x (C x block) x positions.
class Col2Im final : public PlainOp {
 public:
  explicit Col2Im(OpReader& reader)
      : PlainOp(reader.spec()),
        rule_{.strides = nn::read_sizes(reader, "strides"),
              .dilations = nn::read_sizes(reader, "dilations"),
              .pads = nn::read_sizes(reader, "pads", 0)} {}

  Traits traits() const override { return {.shape_inputs = {1, 2}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::require_integers(inputs, {1, 2});
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape& input = inputs[0].shape;
    nn::require_rank("the input", input, 3);
    const Window axes = window(inputs[1].value, inputs[2].value);
    const Shape positions = sizes_of(axes, &WindowAxis::output);
    if (input[2] != element_count(positions)) {
      fail(ErrorKind::BadShape, "the input holds {} blocks, but the image has room for {}",
           input[2], to_string(positions));
    }
    const int64_t block = volume_of(axes, &WindowAxis::kernel);
    if (input[1] % block != 0) {
      fail(ErrorKind::BadShape,
           "the input has {} rows, which is no multiple of a block's {} values", input[1], block);
    }
    return {nn::concatenated({input[0], input[1] / block}, sizes_of(axes, &WindowAxis::input))};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    Tensor& output = outputs[0];
    if (output.size() == 0) {
      return;
    }
    const Window axes = window(inputs[1], inputs[2]);
    if (is_float(output.dtype())) {
      dispatch_float(output.dtype(),
                     [&]<typename T>(T /*type*/) { add_blocks<T>(axes, inputs[0], output); });
      return;
    }
    Tensor wide = Tensor::uninitialized(DType::Int64, output.shape());
    add_blocks<int64_t>(axes, inputs[0].converted(DType::Int64), wide);
    convert_elements(wide, output);
  }

 private:
  Window window(const Tensor& image, const Tensor& block) const {
    const Shape shape = nn::concatenated({1, 1}, image.to_int64s());
    element_count(shape);
    return rule_.over(shape, block.to_int64s());
  }

  template <typename T>
  void add_blocks(const Window& axes, const Tensor& input, Tensor& output) const {
    const int64_t positions = volume_of(axes, &WindowAxis::output);
    const int64_t plane_size = volume_of(axes, &WindowAxis::input);
    const int64_t planes = output.size() / plane_size;
    std::vector<std::pair<int64_t, int64_t>> moves;  // from and to, the same for every plane
    std::vector<WindowTap> taps;
    for (int64_t at = 0; at < positions; ++at) {
      find_taps(axes, at, taps);
      for (const WindowTap& tap : taps) {
        moves.emplace_back(tap.tap * positions + at, tap.offset);
      }
    }
    T* y = output.mutable_values<T>().data();
    std::vector<Sum<T>> sums;
    for (int64_t plane = 0; plane < planes; ++plane) {
      const T* x = input.values<T>().data() + plane * (input.size() / planes);
      sums.assign(plane_size, Sum<T>(*this));
      for (const auto& [from, to] : moves) {
        sums[to].add(x[from]);
      }
      for (const Sum<T>& sum : sums) {
        *y++ = sum.value();
      }
    }
  }

  WindowRule rule_;
};

/// The indices count through the shape that the attributes imply. A larger `output_shape` only adds
/// zeros at the end of each axis. ONNX Runtime counts through `output_shape` instead.
class MaxUnpool final : public PlainOp {
 public:
  explicit MaxUnpool(OpReader& reader)
      : PlainOp(reader.spec()),
        rule_{.kernel = nn::read_sizes(reader, "kernel_shape"),
              .strides = nn::read_sizes(reader, "strides"),
              .pads = nn::read_sizes(reader, "pads", 0)} {}

  Traits traits() const override { return {.shape_inputs = {2}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::require_integers(inputs, {1, 2});
    return {nn::shared_float_type(inputs, {0})};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape implied = implied_shape(inputs[0].shape);
    nn::require_shape("the indices", inputs[1].shape, inputs[0].shape);
    const Shape shape = inputs[2] ? inputs[2].value.to_int64s() : implied;
    const auto has_room = [](int64_t size, int64_t needed) { return size >= needed; };
    if (!std::equal(shape.begin(), shape.end(), implied.begin(), implied.end(), has_room)) {
      fail(ErrorKind::BadShape, "'output_shape' is {}, which cannot hold the unpooled {}",
           to_string(shape), to_string(implied));
    }
    return {shape};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const Shape implied = implied_shape(inputs[0].shape());
    const int64_t count = element_count(implied);
    const std::vector<int64_t> strides = strides_of(outputs[0].shape());
    const size_t width = size_of(outputs[0].dtype());
    std::fill_n(outputs[0].mutable_data(), outputs[0].byte_size(), std::byte{0});
    const std::byte* source = inputs[0].data();
    for (int64_t index : inputs[1].to_int64s()) {
      if (index < 0 || index >= count) {
        fail(ErrorKind::BadShape, "index {} is outside the unpooled shape {}", index,
             to_string(implied));
      }
      int64_t offset = 0;
      for (size_t axis = implied.size(); axis-- > 0;) {
        offset += index % implied[axis] * strides[axis];
        index /= implied[axis];
      }
      std::copy_n(source, width, outputs[0].mutable_data() + offset * width);
      source += width;
    }
  }

 private:
  Shape implied_shape(Shape shape) const {
    nn::require_rank("the input", shape, rule_.kernel.size() + 2);
    const Window axes = rule_.as_written(rule_.kernel);
    for (size_t i = 0; i < axes.size(); ++i) {
      shape[i + 2] = axes[i].position(shape[i + 2] - 1, axes[i].kernel) - axes[i].pad_end;
    }
    element_count(shape);
    return shape;
  }

  WindowRule rule_;
};

}  // namespace

void add_unpooling_ops(OpList& list) {
  list.add<Col2Im>("Col2Im", {3, 3});
  list.add<MaxUnpool>("MaxUnpool", {2, 3});
}

}  // namespace plumb
