// A stride, a dilation or padding of a billion can still give a small result. The kernels'
// arithmetic must not overflow on the way there, which the sanitized build checks too.

#include <gtest/gtest.h>

#include "engine/quantized_case.h"

namespace plumb::testing {
namespace {

constexpr int64_t kVast = int64_t{1} << 30;

struct Axis {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  // at the start
};

Axis random_axis(RandomCase& test, bool may_overpad) {
  std::vector<Axis> axes = {{3, 1, 1, 1}, {1, kVast}, {3, kVast}, {1, 1, kVast}, {1, kVast, kVast}};
  if (may_overpad) {
    axes.insert(axes.end(), {{3, kVast, 1, kVast}, {2, 1, kVast, kVast}, {2, kVast, kVast, kVast}});
  }
  return test.pick(axes);
}

Attributes random_window(RandomCase& test, bool may_overpad) {
  const Axis high = random_axis(test, may_overpad);
  const Axis wide = random_axis(test, may_overpad);
  return {{"kernel_shape", Shape{high.kernel, wide.kernel}},
          {"strides", Shape{high.stride, wide.stride}},
          {"dilations", Shape{high.dilation, wide.dilation}},
          {"pads", Shape{high.pad, wide.pad, 0, 0}}};
}

Shape random_image(RandomCase& test) {
  return {test.number(1, 2), test.pick<int64_t>({3, 16}), test.number(3, 9), test.number(14, 30)};
}

/// A dense or depthwise convolution or a pool. `weights_of` makes weights of a shape.
ValueId random_layer(RandomCase& test, ValueId x, int64_t channels, bool may_overpad,
                     const std::function<ValueId(const Shape&)>& weights_of) {
  if (test.chance(0.3)) {
    Attributes attributes = random_window(test, false);
    const bool averages = test.chance(0.5);
    if (averages) {
      attributes.set("count_include_pad", int64_t{1});
    }
    return test.graph.op(averages ? "AveragePool" : "MaxPool", {x}, attributes);
  }
  Attributes attributes = random_window(test, may_overpad);
  const Shape kernel = std::get<Shape>(*attributes.find("kernel_shape"));
  const int64_t groups = test.chance(0.5) ? channels : 1;
  attributes.set("group", groups);
  const ValueId weights = weights_of({channels, channels / groups, kernel[0], kernel[1]});
  return test.graph.op("Conv", {x, weights}, attributes);
}

TEST(VastWindows, AgreeWithThePlainOperatorsInFloats) {
  for_random_cases(120, [](RandomCase& test) {
    const Shape image = random_image(test);
    const auto weights_of = [&](const Shape& shape) { return test.weights(shape, 0.3F); };
    const auto pointwise = [&](ValueId x) {
      return test.graph.op("Conv", {x, weights_of({image[1], image[1], 1, 1})});
    };
    const ValueId input = test.strided_input(image);
    const ValueId x = test.chance(0.5) ? input : pointwise(input);
    return std::vector{pointwise(random_layer(test, x, image[1], true, weights_of))};
  });
}

// With vast padding, a convolution runs in floats.
TEST(VastWindows, AgreeWithThePlainOperatorsInIntegers) {
  for_quantized_cases(120, "integer", [](QuantizedCase& test) {
    const Shape image = random_image(test);
    const auto weights_of = [&](const Shape& shape) {
      return test.quantized_weights(shape, 0, element_count(shape) / shape[0]);
    };
    const QuantParams grid = test.grid(2);
    const ValueId x = test.activation(image, grid);
    return test.quantize(random_layer(test, x, image[1], false, weights_of), grid);
  });
}

}  // namespace
}  // namespace plumb::testing
