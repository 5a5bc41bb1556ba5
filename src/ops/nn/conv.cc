#include "ops/nn/conv.h"

#include "ops/nn/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/registry.h"
#include "ops/sum.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Copies what one window covers of `channels` planes into `patch`, tap by tap.
template <typename T>
void gather_patch(const T* planes, int64_t channels, int64_t plane_size,
                  const std::vector<WindowTap>& taps, std::vector<T>& patch) {
  std::fill(patch.begin(), patch.end(), T{0});
  for (const WindowTap& tap : taps) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      patch[tap.tap * channels + channel] = planes[channel * plane_size + tap.offset];
    }
  }
}

template <typename T>
Sum<T> weigh_patch(const Op& op, const std::vector<T>& patch, const T* filter, int64_t channels,
                   int64_t kernel_size) {
  Sum<T> sum(op);
  for (int64_t tap = 0; tap < kernel_size; ++tap) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      sum.add_product(patch[tap * channels + channel], filter[channel * kernel_size + tap]);
    }
  }
  return sum;
}

template <typename T>
void convolve(const Conv& conv, Inputs inputs, Tensor& output) {
  using Wide = typename Sum<T>::Wide;
  const Window window = conv.window(inputs[0].shape(), inputs[1].shape());
  const int64_t plane_size = volume_of(window, &WindowAxis::input);
  const int64_t positions = volume_of(window, &WindowAxis::output);
  const int64_t kernel_size = volume_of(window, &WindowAxis::kernel);
  const int64_t channels = inputs[1].shape()[1];
  const int64_t filters = inputs[1].shape()[0] / conv.groups();
  const T* x = inputs[0].values<T>().data();
  const T* weights = inputs[1].values<T>().data();
  const T* bias = inputs[2] ? inputs[2].values<T>().data() : nullptr;
  T* y = output.mutable_values<T>().data();

  std::vector<WindowTap> taps;
  std::vector<T> patch(kernel_size * channels);
  for (int64_t at = 0; at < positions; ++at) {
    // Without channels the weights are empty, so nothing bounds the size of their kernel.
    if (channels > 0) {
      find_taps(window, at, taps);
    }
    // A slab is one group of one image.
    for (int64_t slab = 0; slab < output.shape()[0] * conv.groups(); ++slab) {
      gather_patch(x + slab * channels * plane_size, channels, plane_size, taps, patch);
      for (int64_t i = 0; i < filters; ++i) {
        const int64_t filter = slab % conv.groups() * filters + i;
        const Sum<T> sum =
            weigh_patch(conv, patch, weights + filter * patch.size(), channels, kernel_size);
        const auto shift = static_cast<Wide>(bias != nullptr ? bias[filter] : T{0});
        y[(slab * filters + i) * positions + at] = static_cast<T>(sum.wide() + shift);
      }
    }
  }
}

}  // namespace

void check_conv_channels(const Shape& input, const Shape& weights, const Operand& bias,
                         int64_t groups) {
  if (input[1] != weights[1] * groups) {
    fail(ErrorKind::BadShape, "the input has {}, but the weights expect {}{}",
         counted(input[1], "channel"), weights[1] * groups,
         groups > 1 ? fmt::format(" ({} groups of {})", groups, weights[1]) : "");
  }
  nn::split_evenly(weights[0], "output channels", groups, "groups");
  if (bias) {
    nn::require_shape("the bias", bias.shape, {weights[0]});
  }
}

Conv::Conv(OpReader& reader)
    : PlainOp(reader.spec()),
      rule_(WindowRule::read(reader)),
      groups_(nn::read_size(reader, "group", 1)) {}

Window Conv::window(const Shape& input, const Shape& weights) const {
  nn::require_least_rank("the weights", weights, 3);
  return rule_.over(input, nn::axes_from(weights, 2));
}

std::vector<DType> Conv::output_types(InputTypes inputs) const {
  if (spec().domain != kInternalDomain) {
    nn::require_floats(inputs, {0});
  }
  return {nn::shared_type(inputs, {0, 1, 2})};
}

std::vector<Shape> Conv::output_shapes(Operands inputs) const {
  const Shape& input = inputs[0].shape;
  const Shape& weights = inputs[1].shape;
  const Shape spatial = sizes_of(window(input, weights), &WindowAxis::output);
  check_conv_channels(input, weights, inputs[2], groups_);
  return {nn::concatenated({input[0], weights[0]}, spatial)};
}

void Conv::evaluate(Inputs inputs, Outputs outputs) const {
  if (outputs[0].size() == 0) {
    return;
  }
  dispatch<float, double, int64_t>(
      outputs[0].dtype(), [&]<typename T>(T /*type*/) { convolve<T>(*this, inputs, outputs[0]); });
}

int64_t Conv::macs(Operands inputs) const {
  return element_count(output_shapes(inputs)[0]) * element_count(nn::axes_from(inputs[1].shape, 1));
}

void add_conv_ops(OpList& list) {
  list.add<Conv>("Conv", {2, 3});
  list.add<Conv>("Int64Conv", {2, 3}, kInternalDomain);
}

}  // namespace plumb
