// Deformable convolution, as ONNX defines it: sampling into columns, then a matrix product.

#include <cmath>

#include "ops/nn/conv.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/registry.h"
#include "ops/vision/family.h"
#include "ops/vision/stencil.h"
#include "support/error.h"

namespace plumb {
namespace {

/// From an input, offsets and an optional mask to N x (C x taps) x positions. Each tap of each
/// offset group has one channel of the mask, and one channel of offsets for each spatial axis.
class DeformedColumns final : public PlainOp {
 public:
  explicit DeformedColumns(OpReader& reader)
      : PlainOp(reader.spec()),
        rule_(WindowRule::read(reader)),
        groups_(nn::read_size(reader, "offset_group", 1)) {}

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape& input = inputs[0].shape;
    const Window window = rule_.over(input, rule_.kernel);
    const Shape spatial = sizes_of(window, &WindowAxis::output);
    const int64_t taps = element_count(rule_.kernel);
    nn::split_evenly(input[1], "input channels", groups_, "offset groups");
    nn::require_shape("the offsets", inputs[1].shape,
                      nn::concatenated({input[0], groups_ * taps * std::ssize(window)}, spatial));
    if (inputs[2]) {
      nn::require_shape("the mask", inputs[2].shape,
                        nn::concatenated({input[0], groups_ * taps}, spatial));
    }
    return {{input[0], input[1] * taps, element_count(spatial)}};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    if (outputs[0].size() > 0) {
      dispatch_float(outputs[0].dtype(),
                     [&]<typename T>(T /*type*/) { sample<T>(inputs, outputs[0]); });
    }
  }

 private:
  /// The stencils of one tap at every position, laid end to end.
  struct TapStencils {
    std::vector<WeightedOffset> points;
    std::vector<size_t> starts;

    std::span<const WeightedOffset> at(int64_t position) const {
      return {points.data() + starts[position], points.data() + starts[position + 1]};
    }
  };

  template <typename T>
  void sample(Inputs inputs, Tensor& output) const {
    const Window window = rule_.over(inputs[0].shape(), rule_.kernel);
    const int64_t taps = volume_of(window, &WindowAxis::kernel);
    const int64_t positions = volume_of(window, &WindowAxis::output);
    const int64_t plane_size = volume_of(window, &WindowAxis::input);
    const int64_t channels = inputs[0].shape()[1] / groups_;
    TapStencils stencils;
    // A field is one tap of one group of one image.
    for (int64_t field = 0; field < output.shape()[0] * groups_ * taps; ++field) {
      locate(window, field % taps, &inputs[1].values<T>()[field * window.size() * positions],
             inputs[2] ? &inputs[2].values<T>()[field * positions] : nullptr, stencils);
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int64_t plane = field / taps * channels + channel;
        const T* x = inputs[0].values<T>().data() + plane * plane_size;
        T* y = &output.mutable_values<T>()[(plane * taps + field % taps) * positions];
        for (int64_t at = 0; at < positions; ++at) {
          y[at] = interpolate(stencils.at(at), x);
        }
      }
    }
  }

  template <typename T>
  static void locate(const Window& window, int64_t tap, const T* offsets, const T* mask,
                     TapStencils& stencils) {
    const int64_t positions = volume_of(window, &WindowAxis::output);
    const std::vector<int64_t> output_strides = strides_of(sizes_of(window, &WindowAxis::output));
    const std::vector<int64_t> tap_strides = strides_of(sizes_of(window, &WindowAxis::kernel));
    stencils.points.clear();
    stencils.starts.assign(1, 0);
    Stencil stencil;
    for (int64_t at = 0; at < positions; ++at) {
      stencil.reset(mask != nullptr ? mask[at] : 1);
      for (size_t i = 0; i < window.size(); ++i) {
        const WindowAxis& axis = window[i];
        const int64_t regular =
            axis.position(at / output_strides[i] % axis.output, tap / tap_strides[i] % axis.kernel);
        const double x = static_cast<double>(regular) + offsets[i * positions + at];
        const double low = std::floor(x);
        stencil.add(low, low + 1 - x, axis.input);
        stencil.add(low + 1, x - low, axis.input);
        stencil.finish_axis();
      }
      stencils.points.insert(stencils.points.end(), stencil.points().begin(),
                             stencil.points().end());
      stencils.starts.push_back(stencils.points.size());
    }
  }

  WindowRule rule_;
  int64_t groups_;
};

class DeformConv final : public CompositeOp {
 public:
  explicit DeformConv(OpReader& reader)
      : CompositeOp(reader.spec()),
        rule_(WindowRule::read(reader)),
        groups_(nn::read_size(reader, "group", 1)) {
    nn::read_size(reader, "offset_group", 1);
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    return {nn::shared_float_type(inputs, {kX, kWeights, kOffsets, kBias, kMask})};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    constexpr size_t kMaxSpatialAxes = 3;
    const Shape& input = trace.shape(inputs[kX]);
    const Shape& weights = trace.shape(inputs[kWeights]);
    nn::require_least_rank("the weights", weights, 3);
    const Shape kernel = nn::axes_from(weights, 2);
    if (kernel.size() > kMaxSpatialAxes) {
      fail(ErrorKind::Limit, "the kernel has {} axes; the limit is {}", kernel.size(),
           kMaxSpatialAxes);
    }
    const Shape spatial = sizes_of(rule_.over(input, kernel), &WindowAxis::output);
    check_conv_channels(input, weights, trace[inputs[kBias]], groups_);

    Attributes sampling = spec().attributes;
    sampling.erase("group");
    sampling.set("kernel_shape", kernel);
    const Term columns =
        trace.apply("DeformedColumns", {inputs[kX], inputs[kOffsets], inputs[kMask]}, sampling);
    const int64_t depth = weights[1] * element_count(kernel);
    const Term product = trace.apply(
        "MatMul", {trace.reshape(inputs[kWeights], {groups_, weights[0] / groups_, depth}),
                   trace.reshape(columns, {input[0], groups_, depth, element_count(spatial)})});
    const Term y = trace.reshape(product, nn::concatenated({input[0], weights[0]}, spatial));
    return {nn::plus(trace, y, nn::per_channel(trace, "the bias", inputs[kBias], y))};
  }

 private:
  enum Input : size_t { kX, kWeights, kOffsets, kBias, kMask };

  WindowRule rule_;
  int64_t groups_;
};

}  // namespace

void add_deform_conv_ops(OpList& list) {
  list.add<DeformConv>("DeformConv", {3, 5});
  list.add<DeformedColumns>("DeformedColumns", {2, 3}, kInternalDomain);
}

}  // namespace plumb
