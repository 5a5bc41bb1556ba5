// An IR has two encodings of integers. FakeQuantize rounds floats, which may be weights, to levels
// between two bounds; compressed weights are integers that a few layers turn into floats. Both
// become QuantizeLinear and DequantizeLinear. So does their mixture in an IR made from ONNX, where
// a FakeQuantize gives the integers themselves.

#include <cmath>

#include "formats/openvino/layer.h"
#include "ops/evaluate.h"
#include "ops/nn/layer_rules.h"
#include "support/error.h"

namespace plumb::openvino {
namespace {

/// How far a zero point may be from a whole number, in steps, through the rounding of the floats
/// from which it follows. OpenVINO's integer kernels round it too.
constexpr double kZeroSlack = 0.002;
constexpr double kHalfZeroSlack = 0.125;

/// The scale of a channel that has only zeros.
constexpr double kLeastScale = 1e-20;

/// The axes of `rank` along which any of the parameters varies, when they are broadcast.
std::vector<int64_t> varying_axes(const Tensors& parameters, size_t rank) {
  std::vector<int64_t> axes;
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto varies = [&](const Tensor& values) {
      return axis + values.rank() >= rank && values.shape()[axis + values.rank() - rank] != 1;
    };
    if (std::any_of(parameters.begin(), parameters.end(), varies)) {
      axes.push_back(static_cast<int64_t>(axis));
    }
  }
  return axes;
}

/// Which elements of a tensor share their parameters.
struct Channels {
  Shape parameter_shape;  ///< Of the tensor's rank, to which each parameter is broadcast.
  int64_t axis = 0;       ///< Of the channels, once the tensor has the shape `rows`.
  Shape rows;             ///< Empty if the tensor keeps its own shape.

  std::vector<double> values_of(const Draft& draft, const Tensor& parameter) const {
    return evaluate(draft.make("Expand"), {parameter, Tensor::vector(parameter_shape)})
        .front()
        .to_doubles();
  }
};

/// Channels along one axis, or along the leading ones, as in groups of weights. Nothing otherwise.
std::optional<Channels> channels_of(const Facts& x, const Tensors& parameters) {
  if (!x.shape) {
    return std::nullopt;
  }
  const size_t rank = x.shape->size();
  Channels channels{.parameter_shape = Shape(rank, 1)};
  for (const Tensor& parameter : parameters) {
    channels.parameter_shape = broadcast(channels.parameter_shape, parameter.shape());
  }
  const std::vector<int64_t> axes = varying_axes(parameters, rank);
  const auto is_spread = [&](int64_t axis) {
    return x.size(axis) != kOpen && x.size(axis) != channels.parameter_shape[axis];
  };
  if (channels.parameter_shape.size() != rank || element_count(channels.parameter_shape) == 0 ||
      std::any_of(axes.begin(), axes.end(), is_spread)) {
    return std::nullopt;
  }
  if (axes.size() <= 1) {
    channels.axis = axes.empty() ? 0 : axes.front();
    return channels;
  }
  if (!x.has_fixed_shape() || axes.back() + 1 == static_cast<int64_t>(rank) ||
      element_count(*x.shape) == 0) {
    return std::nullopt;
  }
  std::copy_n(x.shape->begin(), axes.back() + 1, channels.parameter_shape.begin());
  const int64_t count = element_count(channels.parameter_shape);
  channels.rows = {count, element_count(*x.shape) / count};
  return channels;
}

Tensor floats_of(const std::vector<double>& values) {
  return Tensor::vector(values).converted(DType::Float32);
}

/// `levels` less `zeros`, times `scales`. Nothing if a zero point is not one of the levels or,
/// for 8-bit floats, is not 0.
std::optional<ValueId> dequantized(Draft& draft, const Slot& weights, const Tensor& scales) {
  const Facts& levels = draft[weights.levels];
  const Tensor zeros = weights.zeros ? weights.zeros : Tensor::scalar(0.0F);
  const std::optional<Channels> channels = channels_of(levels, {zeros, scales});
  if (!channels || (levels.constant ? levels.constant.rank() < 2 : !channels->rows.empty())) {
    return std::nullopt;
  }
  const std::vector<double> exact = channels->values_of(draft, zeros);
  std::vector<double> whole(exact.size());
  std::transform(exact.begin(), exact.end(), whole.begin(), [](double x) { return std::rint(x); });
  const Tensor typed = is_float8(levels.dtype) ? Tensor(levels.dtype, {std::ssize(whole)})
                                               : Tensor::vector(whole).converted(levels.dtype);
  const auto is_near = [](double a, double b) { return std::abs(a - b) <= kZeroSlack; };
  if (!std::equal(exact.begin(), exact.end(), typed.to_doubles().begin(), is_near)) {
    return std::nullopt;
  }
  const Quantization quantization{floats_of(channels->values_of(draft, scales)), typed,
                                  channels->axis};
  if (channels->rows.empty()) {
    return draft.dequantize(weights.levels, quantization);
  }
  return draft.reshape(draft.dequantize({levels.constant.reshaped(channels->rows), quantization}),
                       *levels.shape);
}

class FakeQuantize {
 public:
  explicit FakeQuantize(const Layer& layer)
      : layer_(layer),
        draft_(layer.draft()),
        inputs_(layer.inputs(5)),
        count_(layer.integer("levels")) {
    if (count_ < 2) {
      fail(ErrorKind::Malformed, "'levels' is {}, but must be 2 or more", count_);
    }
  }

  ValueId translate() {
    const bool is_weights = std::all_of(inputs_.begin(), inputs_.end(),
                                        [&](ValueId id) { return draft_[id].constant.size() > 0; });
    const ValueId x = is_weights ? literal() : inputs_[kData];
    const Tensor& low = draft_[inputs_[kOutputLow]].constant;
    const Tensor& high = draft_[inputs_[kOutputHigh]].constant;
    const std::optional<Channels> channels = low && high && (is_weights || keeps_range())
                                                 ? channels_of(draft_[x], {low, high})
                                                 : std::nullopt;
    if (!channels || draft_.type_of(x) != DType::Float32 || count_ > UINT16_MAX + 1 ||
        !read_grid(channels->values_of(draft_, low), channels->values_of(draft_, high))) {
      return is_weights ? x : literal();
    }
    if (channels->rows.empty()) {
      return round_trip(x, *channels, channels->parameter_shape, is_weights);
    }
    const ValueId rows = draft_.reshape(x, channels->rows);
    return draft_.reshape(round_trip(rows, *channels, {channels->rows[0], 1}, is_weights),
                          *draft_[x].shape);
  }

  /// The result as bytes, if its bounds are those of a byte and 0 is one of its levels.
  std::optional<ValueId> as_bytes() {
    const auto is_number = [&](Input input, double value) {
      return draft_[inputs_[input]].constant.size() == 1 &&
             draft_[inputs_[input]].constant.to_double() == value;
    };
    const double first = is_number(kOutputLow, 0) ? 0 : INT8_MIN;
    const Tensor& low = draft_[inputs_[kInputLow]].constant;
    const Tensor& high = draft_[inputs_[kInputHigh]].constant;
    if (count_ != UINT8_MAX + 1 || !is_number(kOutputLow, first) ||
        !is_number(kOutputHigh, first + UINT8_MAX) || !low || !high || keeps_range() ||
        draft_.type_of(inputs_[kData]) != DType::Float32) {
      return std::nullopt;
    }
    const std::optional<Channels> channels = channels_of(draft_[inputs_[kData]], {low, high});
    if (!channels || !channels->rows.empty() ||
        !read_grid(channels->values_of(draft_, low), channels->values_of(draft_, high)) ||
        is_offset_) {
      return std::nullopt;
    }
    for (double& zero : zeros_) {
      zero += first;
    }
    const Tensor zeros = Tensor::vector(zeros_).converted(first == 0 ? DType::UInt8 : DType::Int8);
    return draft_.quantize(inputs_[kData], {floats_of(scales_), zeros, channels->axis});
  }

 private:
  enum Input : size_t { kData, kInputLow, kInputHigh, kOutputLow, kOutputHigh };

  bool keeps_range() const {
    const auto are_same = [&](Input a, Input b) {
      const Tensor& first = draft_[inputs_[a]].constant;
      const Tensor& second = draft_[inputs_[b]].constant;
      return first && (first.size() == 1 || first.shape() == second.shape()) &&
             first.to_doubles() == second.to_doubles();
    };
    return are_same(kInputLow, kOutputLow) && are_same(kInputHigh, kOutputHigh);
  }

  /// The operation's definition, in floats.
  ValueId literal() {
    const auto steps = static_cast<double>(count_ - 1);
    const auto width = [&](Input high, Input low) {
      return draft_.apply("Sub", {inputs_[high], inputs_[low]});
    };
    const ValueId x = inputs_[kData];
    const ValueId share = draft_.apply(
        "Div", {draft_.apply("Sub", {x, inputs_[kInputLow]}), width(kInputHigh, kInputLow)});
    const ValueId level = draft_.apply("Round", {with_scalar(draft_, "Mul", share, steps)});
    const ValueId step = with_scalar(draft_, "Div", width(kOutputHigh, kOutputLow), steps);
    const ValueId inside =
        draft_.apply("Add", {draft_.apply("Mul", {level, step}), inputs_[kOutputLow]});
    const ValueIds bounds = {inputs_[kInputLow], inputs_[kInputHigh]};
    const ValueId is_above = draft_.apply("Greater", {x, draft_.apply("Max", bounds)});
    const ValueId is_below = draft_.apply("LessOrEqual", {x, draft_.apply("Min", bounds)});
    return draft_.apply("Where", {is_below, inputs_[kOutputLow],
                                  draft_.apply("Where", {is_above, inputs_[kOutputHigh], inside})});
  }

  /// False if the bounds make no grid, as when they are in the wrong order.
  bool read_grid(const std::vector<double>& lows, const std::vector<double>& highs) {
    const auto is_half = [](double x) {
      return round_to(DType::Float16, static_cast<float>(x)) == x;
    };
    const bool are_half = std::all_of(lows.begin(), lows.end(), is_half) &&
                          std::all_of(highs.begin(), highs.end(), is_half);
    const auto last = static_cast<double>(count_ - 1);
    for (size_t i = 0; i < lows.size(); ++i) {
      if (!std::isfinite(highs[i] - lows[i]) || highs[i] < lows[i]) {
        return false;
      }
      const double scale = std::max((highs[i] - lows[i]) / last, kLeastScale);
      const double zero = std::clamp(std::rint(-lows[i] / scale), 0.0, last);
      scales_.push_back(scale);
      zeros_.push_back(zero);
      offsets_.push_back(lows[i] + zero * scale);
      is_offset_ = is_offset_ ||
                   std::abs(offsets_.back()) > (are_half ? kHalfZeroSlack : kZeroSlack) * scale;
    }
    return true;
  }

  /// Signed where the grid is symmetric, which is what runtimes want of weights.
  Quantization quantization(int64_t axis) const {
    const bool is_wide = count_ > UINT8_MAX + 1;
    const int64_t middle = count_ / 2;
    const auto is_centred = [&](size_t i) {
      return zeros_[i] == static_cast<double>(middle) || scales_[i] == kLeastScale;
    };
    const std::vector<int64_t> channels = nn::counting(0, zeros_.size());
    if (std::all_of(channels.begin(), channels.end(), is_centred)) {
      return {floats_of(scales_),
              Tensor(is_wide ? DType::Int16 : DType::Int8, {std::ssize(zeros_)}), axis};
    }
    return {floats_of(scales_),
            Tensor::vector(zeros_).converted(is_wide ? DType::UInt16 : DType::UInt8), axis};
  }

  /// Zero is not always one of the levels. The grid is then moved there and back.
  ValueId round_trip(ValueId x, const Channels& channels, const Shape& parameter_shape,
                     bool is_weights) {
    const auto parameter = [&](const std::vector<double>& values) {
      return draft_.constant(
          floats_of(values).reshaped(values.size() == 1 ? Shape() : parameter_shape));
    };
    const ValueId offset = parameter(offsets_);
    x = is_offset_ ? draft_.apply("Sub", {x, offset}) : x;
    if (!is_weights && count_ != UINT8_MAX + 1 && count_ != UINT16_MAX + 1) {
      x = draft_.apply(
          "Min", {draft_.apply("Max", {x, parameter(bounds(0))}), parameter(bounds(count_ - 1))});
    }
    const Quantization grid = quantization(channels.axis);
    const ValueId levels = draft_.quantize(x, grid);
    const ValueId y = draft_.dequantize(levels, grid);
    if (is_offset_) {
      return draft_.apply("Add", {y, offset});
    }
    if (channels.rows.empty()) {
      draft_.name(levels, layer_.def().outputs.front().name + std::string(kLevelsSuffix), false);
      draft_.name_producer(levels, layer_.def().name);
      draft_.name_producer(y, layer_.def().name + "/DequantizeLinear");
    }
    return y;
  }

  std::vector<double> bounds(int64_t level) const {
    std::vector<double> values(scales_.size());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = (static_cast<double>(level) - zeros_[i]) * scales_[i];
    }
    return values;
  }

  const Layer& layer_;
  Draft& draft_;
  ValueIds inputs_;
  int64_t count_;
  std::vector<double> scales_;  // for each channel
  std::vector<double> zeros_;
  std::vector<double> offsets_;
  bool is_offset_ = false;
};

std::optional<Slot> converted_levels(const Layer& layer) {
  const Slot& input = layer.slot(0);
  const std::string to = layer.word("destination_type");
  if (to == "f32" || to == "f16" || to == "bf16") {
    if (input.levels != kNone) {
      return Slot{.levels = input.levels, .zeros = input.zeros};
    }
    const DType stored = layer.facts(0).constant.dtype();
    return stored == DType::Int8 || stored == DType::UInt8 || is_low_bit(stored)
               ? std::optional(Slot{.levels = layer.input(0)})
               : std::nullopt;
  }
  const DType type = input.levels != kNone && !input.zeros ? layer.draft().type_of(input.levels)
                                                           : DType::Undefined;
  const bool is_own_type =
      (type == DType::Int8 && to == "i8") || (type == DType::UInt8 && to == "u8");
  return is_own_type ? std::optional(Slot{input.levels, input.levels}) : std::nullopt;
}

}  // namespace

ValueIds fake_quantize(Layer& layer) {
  return {FakeQuantize(layer).translate()};
}

std::optional<Slot> decompress(const Layer& layer) {
  if (layer.def().outputs.size() != 1) {
    return std::nullopt;
  }
  const size_t input_count = layer.def().inputs.size();
  if (layer.type() == "Convert" && input_count == 1) {
    return converted_levels(layer);
  }
  if (layer.type() == "FakeQuantize") {
    const std::optional<ValueId> levels = FakeQuantize(layer).as_bytes();
    return levels ? std::optional(Slot{.levels = *levels}) : std::nullopt;
  }
  if ((layer.type() != "Subtract" && layer.type() != "Multiply") || input_count != 2 ||
      layer.slot(0).levels == kNone) {
    return std::nullopt;
  }
  const Slot& weights = layer.slot(0);
  const Tensor& operand = layer.facts(1).constant;
  if (operand.dtype() != DType::Float32 || !channels_of(layer.draft()[weights.levels], {operand})) {
    return std::nullopt;
  }
  if (layer.type() == "Subtract") {
    return weights.zeros ? std::nullopt
                         : std::optional(Slot{.levels = weights.levels, .zeros = operand});
  }
  const std::optional<ValueId> reals = dequantized(layer.draft(), weights, operand);
  return reals ? std::optional(Slot{*reals}) : std::nullopt;
}

}  // namespace plumb::openvino
