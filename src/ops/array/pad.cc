#include "ops/array/pad.h"

#include "ops/array/family.h"
#include "ops/array/strided.h"
#include "ops/trace.h"
#include "support/error.h"

namespace plumb {
namespace {

constexpr int kInputsSince = 11;
constexpr int64_t kOutside = -1;

PerAxis<AxisPads> resolve_pads(const Shape& shape, const Tensor& amounts, const Tensor& axes) {
  const int64_t count = axes ? axes.size() : std::ssize(shape);
  if (amounts.size() != 2 * count) {
    fail(ErrorKind::BadShape, "the pads {} do not fit a tensor of shape {}: expected {} numbers",
         bracketed(amounts.to_int64s()), to_string(shape), 2 * count);
  }
  const PerAxis<size_t> padded = resolve_axes(axes, static_cast<size_t>(count), shape.size());
  PerAxis<AxisPads> pads;
  for (int64_t i = 0; i < count; ++i) {
    pads[padded[static_cast<size_t>(i)]] = {integer_at(amounts, i), integer_at(amounts, count + i)};
  }
  return pads;
}

/// Where the elements along one axis of the result come from.
class PaddedAxis {
 public:
  PaddedAxis() = default;
  PaddedAxis(int64_t size, AxisPads pads, PadMode mode)
      : mode_(mode),
        cropped_(std::max<int64_t>(-pads.before, 0)),
        lead_(std::max<int64_t>(pads.before, 0)),
        kept_(size - cropped_ + std::min<int64_t>(pads.after, 0)) {}

  /// The result's indices from `lead` on are `kept` consecutive ones of the input.
  int64_t lead() const { return lead_; }
  int64_t kept() const { return std::max<int64_t>(kept_, 0); }

  /// The input's index, or kOutside. A reflection or wrap that is wider than the axis repeats.
  int64_t source(int64_t index) const {
    const int64_t place = index - lead_;
    if (place >= 0 && place < kept_) {
      return cropped_ + place;
    }
    switch (mode_) {
      case PadMode::Edge:
        return cropped_ + std::clamp<int64_t>(place, 0, kept_ - 1);
      case PadMode::Wrap:
        return cropped_ + (place % kept_ + kept_) % kept_;
      case PadMode::Reflect: {
        const int64_t period = std::max<int64_t>(2 * (kept_ - 1), 1);
        const int64_t phase = std::abs(place) % period;
        return cropped_ + std::min(phase, period - phase);
      }
      default:
        return kOutside;
    }
  }

 private:
  PadMode mode_ = PadMode::Constant;
  int64_t cropped_ = 0;
  int64_t lead_ = 0;
  int64_t kept_ = 0;
};

class Padder {
 public:
  Padder(const Tensor& x, const PerAxis<AxisPads>& pads, PadMode mode, const Tensor& value,
         Tensor& y)
      : y_(y),
        value_(value),
        copier_(x, y),
        from_strides_(dense_strides(x.shape())),
        to_strides_(dense_strides(y.shape())) {
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      axes_[axis] = PaddedAxis(x.shape()[axis], pads[axis], mode);
      if (pads[axis].before != 0 || pads[axis].after != 0) {
        last_padded_ = axis;
      }
    }
  }

  /// Writes the block of the result at `to` that spans `axis` and the axes after it.
  void write(size_t axis, int64_t from, int64_t to) {
    const PaddedAxis& padded = axes_[axis];
    const int64_t stride = to_strides_[axis];
    for (int64_t index = 0; index < y_.shape()[axis];) {
      const int64_t source = padded.source(index);
      const int64_t first = from + source * from_strides_[axis];
      int64_t count = 1;
      if (source == kOutside) {
        fill(y_, to + index * stride, stride, value_);
      } else if (axis < last_padded_) {
        write(axis + 1, first, to + index * stride);
      } else {
        count = index == padded.lead() ? padded.kept() : 1;
        copier_.copy(first, to + index * stride, count * stride);
      }
      index += count;
    }
  }

 private:
  Tensor& y_;
  const Tensor& value_;
  ElementCopier copier_;
  PerAxis<int64_t> from_strides_;
  PerAxis<int64_t> to_strides_;
  PerAxis<PaddedAxis> axes_;
  size_t last_padded_ = 0;
};

class CenterCropPad final : public CompositeOp {
 public:
  explicit CenterCropPad(OpReader& reader) : CompositeOp(reader.spec()) {
    if (const auto axes = reader.find<std::vector<int64_t>>("axes")) {
      axes_ = Tensor::vector(*axes);
    }
  }

  Traits traits() const override { return {.role = Role::Picks, .shape_inputs = {1}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 1, TypeClass::Index);
    return {inputs[0]};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Shape& shape = trace.shape(inputs[0]);
    const Shape wanted = trace[inputs[1]].value.to_int64s();
    element_count(wanted);
    if (std::ssize(wanted) != (axes_ ? axes_.size() : std::ssize(shape))) {
      fail(ErrorKind::BadShape, "the sizes {} do not match the axes to change in shape {}",
           bracketed(wanted), to_string(shape));
    }
    const PerAxis<size_t> axes = resolve_axes(axes_, wanted.size(), shape.size());
    std::vector<int64_t> pads(2 * shape.size(), 0);
    for (size_t i = 0; i < wanted.size(); ++i) {
      const int64_t growth = wanted[i] - shape[axes[i]];
      pads[axes[i]] = growth / 2;
      pads[shape.size() + axes[i]] = growth - growth / 2;
    }
    return {trace.apply("Pad", {inputs[0], trace.integers(pads)})};
  }

 private:
  Tensor axes_;
};

}  // namespace

PadOp::PadOp(OpReader& reader)
    : PlainOp(reader.spec()),
      mode_(reader.choice<PadMode>("mode", {{"constant", PadMode::Constant},
                                            {"reflect", PadMode::Reflect},
                                            {"edge", PadMode::Edge},
                                            {"wrap", PadMode::Wrap}})),
      pads_(reader, {"pads", 1, kInputsSince, true}) {
  if (reader.opset() < kInputsSince) {
    value_ = Tensor::scalar(reader.get("value", 0.0F));
  }
}

std::vector<AxisPads> PadOp::pads(Operands inputs) const {
  const PerAxis<AxisPads> all = resolve_pads(inputs[0].shape, pads_.in(inputs), inputs[3].value);
  return {all.begin(), all.begin() + inputs[0].rank()};
}

std::optional<double> PadOp::value(Operands inputs) const {
  if (!inputs[2]) {
    return value_ ? value_.to_double() : 0;
  }
  return inputs[2].value ? std::optional(inputs[2].value.to_double()) : std::nullopt;
}

std::vector<DType> PadOp::output_types(InputTypes inputs) const {
  if (spec().opset < kInputsSince && inputs.size() > 1) {
    fail(ErrorKind::Malformed, "it has {} inputs, but takes only one before opset {}",
         inputs.size(), kInputsSince);
  }
  pads_.check(inputs);
  require_same_type(inputs, 0, 2);
  require_class(inputs, 3, TypeClass::Index);
  return {inputs[0]};
}

std::vector<Shape> PadOp::output_shapes(Operands inputs) const {
  require_single(inputs[2], "constant_value");
  const std::vector<AxisPads> all = pads(inputs);
  Shape shape = inputs[0].shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const AxisPads amounts = all[axis];
    const auto refuse = [&](std::string_view reason) {
      fail(ErrorKind::BadShape, "cannot pad axis {} of shape {} by {} and {}: {}", axis,
           to_string(inputs[0].shape), amounts.before, amounts.after, reason);
    };
    if (std::max(amounts.before, amounts.after) > kMaxElements) {
      refuse("the result is over the limit on elements");
    }
    if (std::min(amounts.before, amounts.after) < -shape[axis] ||
        shape[axis] + amounts.before + amounts.after < 0) {
      refuse("that crops more than there is");
    }
    const bool keeps_nothing = PaddedAxis(shape[axis], amounts, mode_).kept() == 0;
    shape[axis] += amounts.before + amounts.after;
    if (mode_ != PadMode::Constant && keeps_nothing && shape[axis] > 0) {
      refuse("there are no elements to repeat");
    }
  }
  return {shape};
}

void PadOp::evaluate(Inputs inputs, Outputs outputs) const {
  const Tensor& x = inputs[0];
  if (x.rank() == 0 || outputs[0].size() == 0) {
    copy_all(x, outputs[0]);
    return;
  }
  const Tensor attribute = value_.converted(x.dtype());
  const PerAxis<AxisPads> all = resolve_pads(x.shape(), pads_.in(inputs), inputs[3]);
  Padder(x, all, mode_, inputs[2] ? inputs[2] : attribute, outputs[0]).write(0, 0, 0);
}

void add_pad_ops(OpList& list) {
  list.add<PadOp>("Pad", {1, 4});
  list.add<CenterCropPad>("CenterCropPad", {2, 2});
}

}  // namespace plumb
