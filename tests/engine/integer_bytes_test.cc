// The kernels that are only for 8 bits by 8: matched pairs, Winograd and the sliding depthwise.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "engine/quantized_case.h"
#include "kernels/integer_tile.h"
#include "kernels/targets.h"

namespace plumb::testing {
namespace {

using ::testing::Contains;

const auto kUnsigned = QuantParams::of(DType::UInt8);
const auto kSigned = QuantParams::of(DType::Int8);

QuantParams byte_grid(QuantizedCase& test, float scale) {
  auto grid = QuantParams::of(test.pick<DType>({DType::UInt8, DType::Int8}), scale);
  grid.zero_point = test.pick<int32_t>({grid.least, grid.most, grid.least + 77});
  return grid;
}

ValueId constant(QuantizedCase& test, const Tensor& levels, const QuantParams& grid = kSigned) {
  return test.dequantize(test.graph.constant(levels.converted(grid.type)), grid);
}

ValueId brightest(QuantizedCase& test, const Shape& shape) {
  const std::vector<uint8_t> levels(element_count(shape), UINT8_MAX);
  return test.dequantize(test.given(Tensor::of(shape, levels)), kUnsigned);
}

/// A dot product is quicker than Winograd, and on ARM even the plainest target may use one.
void expect_winograd(const Graph& graph, const Tensors& inputs, bool is_expected) {
  const ScopedSimdTarget plainest(simd_targets().back());
  if (!integer_kernels().has_quads) {
    EXPECT_THAT(kernels_of(graph, inputs),
                Contains(is_expected ? "integer winograd" : "integer conv"));
  }
}

Attributes random_pads(QuantizedCase& test, int64_t most) {
  Shape pads(4);
  for (int64_t& pad : pads) {
    pad = test.number(0, most);
  }
  return {{"pads", pads}};
}

TEST(IntegerBytes, NoPairOfProductsSaturates) {
  // From weights of which no two are matched, through those at the very limit, to mild ones.
  const std::vector<std::vector<int64_t>> palettes = {
      {127}, {-128}, {64, 65}, {-64, -65}, {127, 1, 2}, {-128, 0, -1}, {127, -128}, {100, 40, -9}};
  for (unsigned seed = 0; seed < 64 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    QuantizedCase test(seed);
    const int64_t depth = test.number(1, seed % 3 == 0 ? 500 : 40);
    const int64_t columns = test.number(1, 70);
    std::vector<int64_t> weights(depth * columns);
    for (int64_t& weight : weights) {
      weight = test.pick(palettes[seed % palettes.size()]);
    }
    const Shape left = {test.number(1, 8), depth};
    const ValueId x = test.chance(0.5) ? brightest(test, left) : test.activation(left, kUnsigned);
    // With scales of 1, the results are the sums themselves.
    const ValueId sums =
        test.graph.op("MatMul", {x, constant(test, Tensor::of({depth, columns}, weights))});
    expect_exact(test.graph.finish({sums}), test.inputs);
  }
}

TEST(IntegerBytes, OnePairOverTheLimitIsFound) {
  for (unsigned seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    QuantizedCase test(seed);
    const int64_t channels = test.number(2, 21);
    const int64_t side = test.number(1, 2);
    const Shape shape = {test.number(1, 40), channels, side, side};
    // Every pair is at the limit, and with the zero point one weight may be beyond it.
    const auto grid = QuantParams::of(DType::UInt8, 1, 128);
    const int64_t sign = test.chance(0.5) ? 1 : -1;
    std::vector<int64_t> weights(element_count(shape), 128 + sign * 64);
    weights[test.number(0, std::ssize(weights) - 1)] += sign * test.number(0, 1);
    const ValueId sums = test.graph.op("Conv", {brightest(test, {1, channels, 3, 4}),
                                                constant(test, Tensor::of(shape, weights), grid)});
    expect_exact(test.graph.finish({sums}), test.inputs);
  }
}

TEST(IntegerBytes, SlidingDepthwise) {
  for_quantized_cases(50, "integer depthwise", [](QuantizedCase& test) {
    const auto channels = test.pick<int64_t>({8, 16, 23, 32, 40, 64});
    const auto side = test.pick<int64_t>({3, 3, 5});
    Attributes attributes = random_pads(test, side);
    attributes.set("strides", Shape(2, test.number(1, 2)));
    attributes.set("group", channels);
    const int64_t width = channels == 16 && test.chance(0.5) ? 200 : 9;
    const Shape image = {test.number(1, 2), channels, test.number(side, 7),
                         test.number(side, width)};
    const ValueId x = test.activation(image, byte_grid(test, 0.005F));
    const QuantParams grid = byte_grid(test, 0.002F);
    const ValueId filters = constant(test, test.levels({channels, 1, side, side}, grid), grid);
    const ValueId y = test.graph.op("Conv", {x, filters, test.bias(channels)}, attributes);
    return test.quantize(test.ending(y, {channels, 1, 1}, 1), byte_grid(test, 0.02F));
  });
}

TEST(IntegerBytes, Winograd) {
  for (unsigned seed = 0; seed < 10 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    QuantizedCase test(seed);
    const int64_t channels = test.number(16, 37);
    const int64_t filters = test.number(17, 40);
    const Shape image = {1 + seed % 2, channels, test.number(11, 14), test.number(11, 22)};
    const ValueId x = test.activation(image, byte_grid(test, 0.005F));
    const ValueId weights = constant(test, test.levels({filters, channels, 3, 3}, kSigned),
                                     QuantParams::of(DType::Int8, 0.0005F));
    const ValueId y = test.graph.op("Conv", {x, weights, test.bias(filters)}, random_pads(test, 2));
    const Graph graph = test.graph.finish({test.ending(y, {filters, 1, 1}, 0.5)});
    expect_exact(graph, test.inputs);
    expect_winograd(graph, test.inputs, true);
  }
}

TEST(IntegerBytes, WinogradStopsBeforeItsSumsWouldWrap) {
  // 114 * 9 * 128 * 255 is just under 2^25.
  for (const int64_t channels : {114, 115}) {
    QuantizedCase test(0);
    const Shape shape = {8, channels, 3, 3};
    const Tensor weights = Tensor::of(shape, std::vector<int8_t>(element_count(shape), INT8_MIN));
    const Graph graph = test.graph.finish(
        {test.graph.op("Conv", {brightest(test, {1, channels, 14, 14}), constant(test, weights)})});
    EXPECT_EQ(expect_exact(graph, test.inputs).values<float>()[0], -128.0F * 255 * 9 * channels);
    expect_winograd(graph, test.inputs, channels == 114);
  }
}

TEST(IntegerBytes, WinogradPointsFitSixteenBits) {
  // These signs give the largest transformed level, and equal weights the largest transformed one.
  constexpr std::array kIsBright = {true, false, false, true, true, false};
  constexpr int64_t kChannels = 32;
  constexpr int64_t kSide = 14;
  for (const int32_t zero_point : {0, 255}) {
    for (const int32_t weight_zero : {0, 99, 100}) {
      std::vector<uint8_t> levels;
      for (int64_t i = 0; i < kChannels * kSide * kSide; ++i) {
        const bool is_bright = kIsBright[i % kSide % 6] == kIsBright[i / kSide % kSide % 6];
        levels.push_back(is_bright ? UINT8_MAX : 0);
      }
      QuantizedCase test(0);
      const ValueId x =
          test.dequantize(test.given(Tensor::of({1, kChannels, kSide, kSide}, levels)),
                          QuantParams::of(DType::UInt8, 1, zero_point));
      const Tensor weights =
          Tensor::of({16, kChannels, 3, 3}, std::vector<int8_t>(16 * kChannels * 9, INT8_MIN));
      const ValueId filters = constant(test, weights, QuantParams::of(DType::Int8, 1, weight_zero));
      const Graph graph = test.graph.finish({test.graph.op("Conv", {x, filters})});
      expect_exact(graph, test.inputs);
      expect_winograd(graph, test.inputs, weight_zero < 100);
    }
  }
}

TEST(IntegerBytes, ResultsFarOutOfRangeStopAtTheBounds) {
  for (const float scale : {4.0F, 2.0F, 1.0F, 0x1p-8F, 0x1p-14F, 0x1p-30F}) {
    for (const int64_t groups : {0, 1, 32}) {
      QuantizedCase test(0);
      const ValueId x = test.activation({1, 32, 4, 4}, kSigned);
      const Shape shape = {32, groups == 1 ? 32 : 1, 3, 3};
      const ValueId other = groups == 0 ? test.activation({1, 32, 4, 4}, kSigned)
                                        : constant(test, test.levels(shape, kSigned));
      const ValueId y = groups == 0 ? test.graph.op("Add", {x, other})
                                    : test.graph.op("Conv", {x, other}, {{"group", groups}});
      expect_exact(test.graph.finish({test.quantize(y, QuantParams::of(DType::UInt8, scale, 200))}),
                   test.inputs);
    }
  }
}

/// Levels that depend on no library's idea of a distribution.
Tensor scrambled(const Shape& shape, DType dtype) {
  std::vector<int64_t> levels(element_count(shape));
  std::generate(levels.begin(), levels.end(), std::mt19937(levels.size()));
  return Tensor::of(shape, levels).converted(dtype);
}

TEST(IntegerBytes, EveryProcessorGivesTheBitsThatX86Does) {
  QuantizedCase test(0);
  GraphBuilder& graph = test.graph;
  const auto grid = QuantParams::of(DType::UInt8, 0.021F, 93);
  const auto rounded = [&](ValueId x) { return test.dequantize(test.quantize(x, grid), grid); };
  const auto conv = [&](ValueId x, const Shape& shape, int64_t groups, DType type) {
    const auto depth = static_cast<float>(shape[1] * shape[2] * shape[3]);
    const auto steps =
        QuantParams::of(type, (type == DType::Int8 ? 0.013F : 0.00005F) / std::sqrt(depth));
    const ValueId weights = constant(test, scrambled(shape, type), steps);
    return rounded(
        graph.op("Conv", {x, weights}, {{"group", groups}, {"pads", Shape(4, shape[2] / 2)}}));
  };
  ValueId x = test.dequantize(test.given(scrambled({1, 3, 12, 16}, DType::UInt8)), grid);
  const ValueId stem = conv(x, {32, 3, 3, 3}, 1, DType::Int8);
  x = conv(stem, {40, 32, 3, 3}, 1, DType::Int8);
  x = conv(x, {40, 1, 5, 5}, 40, DType::Int8);
  x = conv(x, {56, 40, 1, 1}, 1, DType::Int8);
  x = conv(x, {32, 56, 1, 1}, 1, DType::Int16);
  x = rounded(graph.op("Add", {x, stem}));
  x = graph.op("AveragePool", {x}, {{"kernel_shape", Shape{2, 2}}});

  const Tensor result = expect_exact(graph.finish({x}), test.inputs);
  uint64_t digest = 0;
  for (const std::byte byte : std::span(result.data(), result.byte_size())) {
    digest = digest * 1000003 + static_cast<uint8_t>(byte);
  }
  // Recorded on x86-64. It changes only if the definition of the arithmetic does.
  EXPECT_EQ(digest, 12523296693739079034U);
}

}  // namespace
}  // namespace plumb::testing
