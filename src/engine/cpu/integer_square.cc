#include "engine/cpu/integer_square.h"

#include <memory>
#include <optional>

#include "engine/cpu/integer_operands.h"
#include "kernels/integer_depthwise.h"
#include "kernels/integer_winograd.h"
#include "ops/quantized/integer_ops.h"

namespace plumb {
namespace {

/// The details of other integer forms start with a scheme's step, or with -1 for a table.
constexpr int64_t kWinogradForm = -2;

/// A convolution of 8-bit images by constant 8-bit weights, with constant zero points.
class SquareLayer {
 public:
  SquareLayer(Lowering& lowering, const Trace::Step& step)
      : parameters(op_of<IntegerLayer>(step)->parameters()),
        weights(lowering.view(step.inputs[1])),
        lowering_(lowering),
        step_(step),
        image_(lowering.view(step.inputs[0])) {}

  /// Nothing if it is not such a layer, or if its windows are not square and solid.
  std::optional<SquareWindows> shape(const Window& window) const {
    if (window.size() != 2 || window[0].kernel != window[1].kernel ||
        window[0].stride != window[1].stride || window[0].dilation != 1 ||
        window[1].dilation != 1 || size_of(image_.dtype) != 1 || size_of(weights.dtype) != 1 ||
        !lowering_.builder.is_constant(weights) || step_.inputs.size() > 2) {
      return std::nullopt;
    }
    const int64_t channels = image_.shape[1];
    const auto axis = [&](size_t i, int64_t pitch) {
      return SquareWindows::Axis{window[i].input, window[i].output, window[i].pad_begin, pitch};
    };
    return SquareWindows{.dtype = image_.dtype,
                         .zero_point = parameters.input_zero,
                         .images = image_.shape[0],
                         .image_pitch = window[0].input * window[1].input * channels,
                         .channels = channels,
                         .side = window[0].kernel,
                         .stride = window[0].stride,
                         .down = axis(0, window[1].input * channels),
                         .across = axis(1, channels)};
  }

  /// In the order of their axes, less their zero points.
  std::vector<int16_t> centred_weights() const {
    const Tensor levels = lowering_.builder.tensor_of(weights).converted(DType::Int16);
    const std::vector<int32_t>& zeros = parameters.weight_zeros;
    const auto values = levels.values<int16_t>();
    std::vector<int16_t> centred(values.begin(), values.end());
    const size_t share = centred.size() / zeros.size();
    for (size_t part = 0; part < zeros.size(); ++part) {
      for (int16_t& weight : std::span(centred).subspan(part * share, share)) {
        weight = static_cast<int16_t>(weight - zeros[part]);
      }
    }
    return centred;
  }

  View image() const { return lowering_.builder.in_order(image_, channels_last(image_.rank())); }

  /// Emits the step that writes the layer's result, which is its last operand.
  void finish(std::string kernel, std::vector<View> operands, StepFunction run) const {
    const Operand& output = lowering_.trace[step_.outputs[0]];
    operands.push_back(
        lowering_.builder.allocate(output.dtype, output.shape, channels_last(output.rank())));
    lowering_.builder.emit(std::move(kernel), operands, std::move(run),
                           lowering_.trace.macs(step_));
    lowering_.define(step_.outputs[0], operands.back());
  }

  const IntegerLayer::Parameters& parameters;
  const View weights;

 private:
  Lowering& lowering_;
  const Trace::Step& step_;
  View image_;
};

/// Empty if these weights could make a sum too large for it.
Tensor winograd_weights(PlanBuilder& builder, const SquareLayer& layer,
                        const IntegerWinograd& winograd) {
  std::vector<int64_t> details = {kWinogradForm};
  const auto describe = [&](const auto& numbers) {
    details.insert(details.end(), numbers.begin(), numbers.end());
  };
  describe(winograd.weight_layout().description(winograd.scheme()));
  describe(layer.weights.strides);
  describe(layer.parameters.weight_zeros);
  return cached_form(builder, layer.weights, std::move(details), [&] {
    const std::vector<int16_t> weights = layer.centred_weights();
    if (!IntegerWinograd::is_exact(weights, layer.weights.shape[0])) {
      return Tensor(DType::Int32, {0});
    }
    const std::vector<int16_t> points = IntegerWinograd::transformed(weights);
    return packed_now(IntegerPacker(winograd.scheme(), winograd.weight_layout()),
                      reinterpret_cast<const std::byte*>(points.data()), builder.pool());
  });
}

}  // namespace

bool lower_sliding_depthwise(Lowering& lowering, const Trace::Step& step, const Window& window) {
  const SquareLayer layer(lowering, step);
  const std::optional<SquareWindows> shape = layer.shape(window);
  const Requantization& rule = layer.parameters.rule;
  if (!shape || !rule.suits_registers() || !IntegerDepthwise::can_run(*shape)) {
    return false;
  }
  auto run = [depthwise = IntegerDepthwise(*shape, layer.centred_weights(), rule)](
                 const StepArguments& arguments) {
    depthwise.run(arguments.operands[0], arguments.operands[1], arguments.pool);
  };
  layer.finish("integer depthwise", {layer.image()}, std::move(run));
  return true;
}

bool lower_integer_winograd(Lowering& lowering, const Trace::Step& step, const Window& window,
                            const IntegerScheme& direct) {
  PlanBuilder& builder = lowering.builder;
  const SquareLayer layer(lowering, step);
  const std::optional<SquareWindows> shape = layer.shape(window);
  const int64_t filters = layer.weights.shape[0];
  if (!shape || !IntegerWinograd::pays(*shape, filters, direct)) {
    return false;
  }
  const auto winograd = std::make_shared<IntegerWinograd>(*shape, filters, layer.parameters.rule);
  const Tensor weights = winograd_weights(builder, layer, *winograd);
  if (weights.size() == 0) {
    return false;
  }
  const View image = layer.image();
  const View points = builder.allocate(DType::Int16, {winograd->points()});
  builder.emit("integer transform", {image, points}, [winograd](const StepArguments& arguments) {
    winograd->transform(arguments.operands[0], reinterpret_cast<int16_t*>(arguments.operands[1]),
                        arguments.pool);
  });
  layer.finish("integer winograd", {points, builder.constant(weights)},
               [winograd](const StepArguments& arguments) {
                 std::byte* const* operands = arguments.operands;
                 winograd->multiply(reinterpret_cast<const int16_t*>(operands[0]),
                                    reinterpret_cast<const int32_t*>(operands[1]), operands[2],
                                    arguments.pool);
               });
  return true;
}

}  // namespace plumb
