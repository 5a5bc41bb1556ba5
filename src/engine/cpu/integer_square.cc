#include "engine/cpu/integer_square.h"

#include <memory>
#include <optional>

#include "engine/cpu/integer_operands.h"
#include "kernels/integer_winograd.h"
#include "ops/nn/conv.h"
#include "ops/quantized/integer_ops.h"

namespace plumb {
namespace {

/// A convolution of 8-bit images by constant 8-bit weights, with constant zero points.
class SquareLayer {
 public:
  SquareLayer(Lowering& lowering, const Trace::Step& step)
      : parameters(op_of<IntegerLayer>(step)->parameters()),
        weights(lowering.view(step.inputs[1])),
        lowering_(lowering),
        step_(step),
        image_(lowering.trace[step.inputs[0]]) {}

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

  View image() const {
    return lowering_.builder.in_order(lowering_.view(step_.inputs[0]),
                                      channels_last(image_.rank()));
  }

  IntegerOutput output(const Group& group, std::vector<View>& operands) const {
    const Shape& shape = lowering_.trace.shape(step_.outputs[0]);
    return {lowering_, group, shape, channels_last(shape.size()), operands};
  }

  const IntegerLayer::Parameters& parameters;
  const View weights;

 private:
  Lowering& lowering_;
  const Trace::Step& step_;
  const Operand& image_;
};

/// Empty if these weights could make a sum too large for it.
Tensor winograd_weights(PlanBuilder& builder, const SquareLayer& layer,
                        const IntegerWinograd& winograd) {
  std::vector<int64_t> details;
  const auto describe = [&](const auto& numbers) {
    details.insert(details.end(), numbers.begin(), numbers.end());
  };
  describe(winograd.weight_layout().description(winograd.scheme()));
  describe(layer.weights.strides);
  describe(layer.parameters.weight_zeros);
  return cached_form(
      builder, layer.weights, WeightCache::Form::IntegerPoints, std::move(details), [&] {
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

bool is_sliding_depthwise(Lowering& lowering, const Trace::Step& step, const Window& window) {
  const SquareLayer layer(lowering, step);
  const std::optional<SquareWindows> shape = layer.shape(window);
  const Requantization& rule = layer.parameters.rule;
  const int64_t groups = dynamic_cast<const Conv&>(*layer.parameters.product).groups();
  return shape && groups > 1 && groups == shape->channels && groups == layer.weights.shape[0] &&
         (rule.dtype == DType::Float32 || rule.suits_registers()) &&
         IntegerDepthwise::can_run(*shape);
}

IntegerDepthwise sliding_depthwise(Lowering& lowering, const Trace::Step& step,
                                   const Window& window) {
  const SquareLayer layer(lowering, step);
  return {layer.shape(window).value(), layer.centred_weights(), layer.parameters.rule};
}

void lower_sliding_depthwise(Lowering& lowering, const Group& group, const Window& window) {
  const SquareLayer layer(lowering, *group.head);
  std::vector<View> operands = {layer.image()};
  auto run = [depthwise = sliding_depthwise(lowering, *group.head, window),
              output = layer.output(group, operands)](const StepArguments& arguments) {
    depthwise.run(arguments.operands[0], output.results(arguments), arguments.pool);
  };
  lowering.builder.emit("integer depthwise", operands, std::move(run),
                        lowering.trace.macs(*group.head));
}

bool lower_integer_winograd(Lowering& lowering, const Group& group, const Window& window,
                            const IntegerScheme& direct) {
  PlanBuilder& builder = lowering.builder;
  const SquareLayer layer(lowering, *group.head);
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
  std::vector<View> operands = {points, builder.constant(weights)};
  auto run = [winograd, output = layer.output(group, operands)](const StepArguments& arguments) {
    winograd->multiply(reinterpret_cast<const int16_t*>(arguments.operands[0]),
                       reinterpret_cast<const int32_t*>(arguments.operands[1]),
                       output.results(arguments), arguments.pool);
  };
  builder.emit("integer winograd", operands, std::move(run), lowering.trace.macs(*group.head));
  return true;
}

}  // namespace plumb
