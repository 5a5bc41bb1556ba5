// What no peer can judge about network layers: special values, narrow sums, costs and traits.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "ops/evaluate.h"
#include "ops/nn/resize_taps.h"
#include "ops/nn/window.h"
#include "ops/registry.h"
#include "ops/trace.h"

namespace plumb {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

Tensor floats(const Shape& shape, const std::vector<float>& values) {
  return Tensor::of(shape, values);
}

std::vector<double> result(const OpSpec& spec, const Tensors& inputs) {
  return evaluate(make_op(spec), inputs)[0].to_doubles();
}

/// The multiply-accumulates of an operator's expansion, on inputs whose values are unknown.
int64_t macs(const OpSpec& spec, const std::vector<Shape>& shapes) {
  Trace trace;
  Terms inputs;
  for (const Shape& shape : shapes) {
    inputs.push_back(trace.add({DType::Float32, shape}));
  }
  trace.apply(make_op(spec), inputs);
  int64_t total = 0;
  for (const Trace::Step& step : trace.steps()) {
    total += trace.macs(step);
  }
  return total;
}

TEST(Window, PutsAnOddPadWhereAutoPadSays) {
  const WindowAxis upper = WindowRule{.auto_pad = AutoPad::SameUpper}.over({1, 1, 5}, {4})[0];
  const WindowAxis lower = WindowRule{.auto_pad = AutoPad::SameLower}.over({1, 1, 5}, {4})[0];
  EXPECT_THAT((Shape{upper.pad_begin, upper.pad_end, upper.output}), ElementsAre(1, 2, 5));
  EXPECT_THAT((Shape{lower.pad_begin, lower.pad_end, lower.output}), ElementsAre(2, 1, 5));
}

TEST(Window, InCeilModeStartsNoWindowBeyondTheInput) {
  const WindowRule rule{.strides = {2}, .pads = {1, 1}, .ceil_mode = true};
  EXPECT_EQ(rule.over({1, 1, 4}, {3})[0].output, 3);
  EXPECT_EQ(rule.over({1, 1, 3}, {2})[0].output, 2);
}

TEST(ResizeTaps, NearestFindsWholeCoordinatesExactly) {
  for (int64_t input = 1; input < 30; ++input) {
    for (int64_t output = 1; output < 60; ++output) {
      const ResizeTaps taps =
          resize_taps({.rounding = NearestRounding::Down},
                      {input, output, static_cast<double>(output), static_cast<double>(input)});
      for (int64_t i = 0; i < output; ++i) {
        ASSERT_EQ(taps.indices[i], i * input / output) << input << " to " << output;
      }
    }
  }
}

TEST(SpecialValues, MaxPoolKeepsNanAndNegativeInfinity) {
  const Attributes pairs = {{"kernel_shape", Shape{2}}, {"strides", Shape{2}}};
  EXPECT_THAT(
      result({"MaxPool", pairs}, {floats({1, 1, 6}, {kNan, 1, 1, kNan, -kInfinity, -kInfinity})}),
      ElementsAre(IsNan(), IsNan(), -kInfinity));
}

TEST(SpecialValues, ASoftmaxWithoutAFiniteMaximumIsNan) {
  const Tensor rows = floats({3, 2}, {1, kInfinity, 1, kNan, -kInfinity, -kInfinity});
  EXPECT_THAT(result({"Softmax"}, {rows}), Each(IsNan()));
  EXPECT_THAT(result({"LogSoftmax"}, {rows}), Each(IsNan()));
  EXPECT_THAT(result({"Softmax"}, {floats({2}, {-kInfinity, -1e30F})}), ElementsAre(0, 1));
}

TEST(SpecialValues, ZeroTimesInfinityIsNanInAProduct) {
  EXPECT_THAT(result({"MatMul"}, {floats({2}, {0, 1}), floats({2}, {kInfinity, 1})}),
              ElementsAre(IsNan()));
}

TEST(SpecialValues, ATransposedConvolutionSpreadsInfinityOnlyUnderItsKernel) {
  EXPECT_THAT(result({"ConvTranspose", {{"strides", Shape{2}}}},
                     {floats({1, 1, 3}, {1, kInfinity, 1}), floats({1, 1, 3}, {1, 2, 3})}),
              ElementsAre(1, 2, kInfinity, kInfinity, kInfinity, 2, 3));
}

TEST(SpecialValues, ANanPositionGivesANanSample) {
  const Tensor picture = floats({1, 1, 1, 2}, {1, 2});
  const Tensor grid = floats({1, 1, 2, 2}, {kNan, 0, kInfinity, 0});
  EXPECT_THAT(result({"GridSample"}, {picture, grid}), ElementsAre(IsNan(), 0));
  EXPECT_THAT(result({"DeformConv"}, {picture, floats({1, 1, 1, 1}, {1}),
                                      floats({1, 2, 1, 2}, {kNan, 0, 0, -kInfinity})}),
              ElementsAre(IsNan(), 0));
  EXPECT_THAT(
      result({"RoiAlign"}, {picture, floats({1, 4}, {0, 0, kNan, 1}), Tensor::vector(Shape{0})}),
      ElementsAre(IsNan()));
}

TEST(NarrowSums, ConvAddsTapByTapAndItsBiasLast) {
  // Above 2048, float16 has only even numbers, and 2049 rounds down. Channel by channel, the ones
  // would meet first; and a bias that came first would be lost.
  const Tensors inputs = {floats({1, 2, 2}, {1, 1, 2048, 0}), floats({1, 2, 2}, {1, 1, 1, 1}),
                          floats({1}, {0.25F})};
  EXPECT_THAT(result({.type = "Conv", .accumulator = DType::Float16}, inputs),
              ElementsAre(2048.25));
  EXPECT_THAT(result({"Conv"}, inputs), ElementsAre(2050.25));
}

TEST(NarrowSums, ReachTheProductInsideGemm) {
  const Tensors inputs = {floats({1, 3}, {2048, 1, 1}), floats({3, 1}, {1, 1, 1})};
  EXPECT_THAT(result({.type = "Gemm", .accumulator = DType::Float16}, inputs), ElementsAre(2048));
}

TEST(Macs, CountEachProductOnce) {
  EXPECT_EQ(macs({"Conv", {{"group", int64_t{2}}}}, {{1, 4, 5, 5}, {6, 2, 3, 3}}), 6 * 9 * 2 * 9);
  EXPECT_EQ(macs({"MatMul"}, {{7, 2, 3}, {3, 5}}), 7 * 2 * 3 * 5);
  EXPECT_EQ(macs({"Einsum", {{"equation", "bij,kj->kib"}}}, {{7, 2, 3}, {5, 3}}), 7 * 2 * 3 * 5);
  EXPECT_EQ(macs({"ConvTranspose", {{"strides", Shape{2, 2}}, {"pads", Shape{1, 1, 1, 1}}}},
                 {{1, 3, 5, 5}, {3, 2, 4, 4}}),
            3 * 25 * 2 * 16);
  EXPECT_EQ(macs({"LSTM"}, {{9, 2, 5}, {1, 12, 5}, {1, 12, 3}}), 9 * 2 * 12 * (5 + 3));
}

TEST(Traits, SayWhatLoweringMustLeaveInFloat32) {
  const Traits resize = make_op({"Resize"})->traits();
  EXPECT_TRUE(resize.float32_inputs.contains(2) && !resize.float32_inputs.contains(0));
  for (const char* type : {"QuantizeLinear", "QLinearConv", "MatMulInteger", "NonMaxSuppression"}) {
    EXPECT_TRUE(make_op({type})->traits().float32_only) << type;
  }
}

TEST(Registry, FindsPluginsInAnyDomainButNoStandardOperator) {
  EXPECT_NE(find_op("", "DCNv2"), nullptr);
  EXPECT_NE(find_op("my.company", "DCNv2"), nullptr);
  EXPECT_EQ(find_op("my.company", "Conv"), nullptr);
}

}  // namespace
}  // namespace plumb
