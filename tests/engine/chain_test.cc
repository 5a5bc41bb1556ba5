// Layers that run together, and first layers. Each is judged against its plain operator in an
// observed run, where it stands alone, and a chain must give the same bits.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "engine/random_case.h"

namespace plumb::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

/// An image, and the layers that have been applied to it.
class Layers {
 public:
  Layers(RandomCase& test, const Shape& shape)
      : test_(test), graph_(test.graph), x_(test.strided_input(shape)), channels_(shape[1]) {}

  /// A space-to-depth, as exporters spell it.
  void focus() {
    std::vector<ValueId> parts;
    for (const Shape& start : {Shape{0, 0}, {1, 0}, {0, 1}, {1, 1}}) {
      parts.push_back(
          graph_.op("Slice", {x_, graph_.integers(start), graph_.integers({INT32_MAX, INT32_MAX}),
                              graph_.integers({2, 3}), graph_.integers({2, 2})}));
    }
    x_ = graph_.op("Concat", parts, {{"axis", int64_t{1}}});
    channels_ *= 4;
  }

  void wide_max_pool() {
    const Shape kernel = {test_.number(5, 9), test_.number(5, 13)};
    Attributes attributes = random_window(kernel, false);
    attributes.set("kernel_shape", kernel);
    x_ = graph_.op("MaxPool", {graph_.op("Round", {x_})}, attributes);
  }

  ValueId result() const { return x_; }

  void conv(int64_t filters, int64_t groups, const Shape& kernel, Attributes attributes) {
    attributes.set("group", groups);
    std::vector<ValueId> inputs = {
        x_, test_.weights({filters, channels_ / groups, kernel[0], kernel[1]}, 0.3F)};
    if (test_.chance(0.7)) {
      inputs.push_back(test_.weights({filters}));
    }
    x_ = graph_.op("Conv", inputs, attributes);
    channels_ = filters;
  }

  void pointwise(int64_t filters) { conv(filters, 1, {1, 1}, {}); }

  void depthwise(int64_t kernel, int64_t stride) {
    conv(channels_, channels_, {kernel, kernel},
         {{"pads", Shape(4, kernel / 2)}, {"strides", Shape(2, stride)}});
  }

  void clip() { x_ = graph_.op("Clip", {x_, test_.scalar(0), test_.scalar(6)}); }

  void squeeze_and_excite() {
    const ValueId means = test_.chance(0.5)
                              ? graph_.op("GlobalAveragePool", {x_})
                              : graph_.op("ReduceMean", {x_, graph_.integers({2, 3})});
    x_ = graph_.op("Mul", {x_, graph_.op("Sigmoid", {means})});
  }

  /// Adds channels before or after the present ones.
  void concatenate(int64_t channels) {
    Shape shape = test_.shape_of(x_);
    shape[1] = channels;
    const ValueId other = test_.strided_input(shape);
    x_ = graph_.op("Concat", test_.chance(0.5) ? std::vector{x_, other} : std::vector{other, x_},
                   {{"axis", int64_t{1}}});
    channels_ += channels;
  }

  void random_dense() {
    const Shape kernel = {test_.number(1, 4), test_.number(1, 5)};
    conv(test_.number(1, 70), 1, kernel, random_window(kernel, true));
  }

  void random_layer() {
    const Shape kernel = {test_.number(1, 5), test_.pick<int64_t>({2, 3, 3, 5})};
    if (test_.chance(0.4)) {
      pointwise(test_.number(2, 40));
    } else if (test_.chance(0.75)) {
      conv(channels_, channels_, kernel, random_window(kernel, true));
    } else {
      Attributes attributes = random_window(kernel, false);
      attributes.set("kernel_shape", kernel);
      x_ = graph_.op("MaxPool", {x_}, attributes);
    }
  }

  void random_tail() {
    switch (test_.number(0, 6)) {
      case 0:
        clip();
        break;
      case 1:
        x_ = graph_.op("Mul", {x_, graph_.op("Sigmoid", {x_})});
        break;
      case 2:
        x_ = graph_.op("PRelu", {x_, test_.weights({channels_, 1, 1})});
        break;
      case 3:
        x_ = graph_.op("Add", {x_, test_.strided_input(test_.shape_of(x_))});
        break;
      case 4:
        x_ = graph_.op("HardSwish", {x_});
        break;
      default:
        break;
    }
  }

 private:
  /// The padding always leaves room for one window.
  Attributes random_window(const Shape& kernel, bool may_overpad) {
    const Shape shape = test_.shape_of(x_);
    Shape strides;
    Shape dilations;
    Shape pads(4);
    for (size_t axis = 0; axis < 2; ++axis) {
      const bool is_roomy = shape[2 + axis] >= 2 * kernel[axis];
      const int64_t most = may_overpad && test_.chance(0.2) ? kernel[axis] + 1 : kernel[axis] / 2;
      strides.push_back(test_.pick<int64_t>({1, 1, 1, 2, 3}));
      dilations.push_back(is_roomy && test_.chance(0.2) ? 2 : 1);
      pads[axis] = is_roomy ? test_.number(0, most) : kernel[axis] / 2;
      pads[2 + axis] = is_roomy ? test_.number(0, most) : kernel[axis] / 2;
    }
    return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  RandomCase& test_;
  GraphBuilder& graph_;
  ValueId x_;
  int64_t channels_;
};

bool is_chain(const std::string& kernel) {
  return kernel.find('+') != std::string::npos;
}

TEST(ThinConv, AgreesWithThePlainOperator) {
  for_random_cases(30, [](RandomCase& test) {
    Layers layers(test,
                  {test.number(1, 2), test.number(1, 12), test.number(1, 20), test.number(24, 70)});
    layers.random_dense();
    layers.random_tail();
    if (test.chance(0.4)) {
      layers.concatenate(test.number(1, 20));
    }
    return std::vector{layers.result()};
  });
}

TEST(ThinConv, ReadsASpaceToDepthAFewLinesAtATime) {
  int chained = 0;
  for_random_cases(30, [&](RandomCase& test) {
    Layers layers(test, {test.number(1, 2), test.number(1, 3), 2 * test.number(8, 30),
                         2 * test.number(20, 40)});
    layers.focus();
    if (test.chance(0.8)) {
      layers.random_dense();
    }
    layers.random_layer();
    const auto kernels = kernels_of(test.graph.finish({layers.result()}), test.inputs, 3);
    chained +=
        std::ranges::any_of(
            kernels, [](const std::string& kernel) { return kernel.starts_with("copy + conv"); })
            ? 1
            : 0;
    return std::vector{layers.result()};
  });
  EXPECT_GT(chained, 5);
}

TEST(Chains, AWideMaximumHasTheSameBitsInTwoPasses) {
  for_random_cases(30, [](RandomCase& test) {
    Layers layers(test,
                  {test.number(1, 2), test.number(1, 40), test.number(9, 30), test.number(13, 30)});
    layers.wide_max_pool();
    layers.pointwise(4);
    return std::vector{layers.result()};
  });
}

// Between several threads, even small layers are chained, to save handing work out.
TEST(Chains, GiveTheBitsOfTheirLayers) {
  constexpr int kCases = 40;
  int chained = 0;
  for_random_cases(kCases, [&](RandomCase& test) {
    const bool is_first = test.chance(0.3);
    Layers layers(test, {test.number(1, 2), is_first ? 3 : test.number(5, 20), test.number(12, 36),
                         test.number(12, 40)});
    if (is_first) {
      layers.random_dense();
    }
    for (int64_t count = test.number(2, 5); count > 0; --count) {
      layers.random_layer();
      layers.random_tail();
    }
    const auto kernels = kernels_of(test.graph.finish({layers.result()}), test.inputs, 3);
    chained += std::any_of(kernels.begin(), kernels.end(), is_chain) ? 1 : 0;
    return std::vector{layers.result()};
  });
  EXPECT_GT(chained, kCases / 2);
}

TEST(Chains, SqueezeAndExciteAndConcatenate) {
  for_random_cases(30, [](RandomCase& test) {
    Layers layers(test,
                  {test.number(1, 3), test.number(16, 40), test.number(6, 30), test.number(6, 30)});
    if (test.chance(0.6)) {
      layers.pointwise(test.number(16, 70));
    }
    layers.depthwise(test.pick<int64_t>({3, 5}), test.number(1, 2));
    layers.random_tail();
    layers.squeeze_and_excite();
    layers.pointwise(test.number(8, 40));
    layers.random_tail();
    layers.concatenate(test.number(1, 20));
    return std::vector{layers.result()};
  });
}

TEST(Chains, ScaleALargeImageOnItsWayIntoTheNextLayer) {
  RandomCase test(0, DType::Float32, false);
  Layers layers(test, {1, 64, 100, 100});
  layers.depthwise(3, 1);
  layers.squeeze_and_excite();
  layers.pointwise(16);
  const auto kernels = kernels_of(test.graph.finish({layers.result()}), test.inputs);
  EXPECT_THAT(kernels, Contains("pointwise + conv"));
  EXPECT_THAT(kernels, Contains("reduce").Times(1)) << "the depthwise layer sums its own lines";
}

TEST(Chains, KeepALargeExpansionInTheCache) {
  RandomCase test(0, DType::Float32, false);
  Layers layers(test, {1, 5, 150, 60});
  layers.pointwise(64);
  layers.clip();
  layers.depthwise(3, 2);
  layers.pointwise(8);
  const Graph graph = test.graph.finish({layers.result()});
  EXPECT_THAT(kernels_of(graph, test.inputs), Contains(HasSubstr("conv + depthwise")));
  expect_faithful(graph, test.inputs);
}

TEST(Chains, EndAtAValueThatHasAnotherReader) {
  RandomCase test(0, DType::Float32, false);
  Layers layers(test, {1, 5, 150, 60});
  layers.pointwise(64);
  const ValueId expanded = layers.result();
  layers.depthwise(3, 2);
  EXPECT_THAT(kernels_of(test.graph.finish({expanded, layers.result()}), test.inputs),
              Not(Contains(HasSubstr("+"))));
}

}  // namespace
}  // namespace plumb::testing
