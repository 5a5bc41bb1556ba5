// What only shaders could get wrong. The kernels' tests, which run on a device too, have the rest.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "engine/quantized_case.h"
#include "engine/vulkan/on_device.h"
#include "ops/bodies.h"
#include "ops/evaluate.h"
#include "ops/half_arithmetic.h"
#include "ops/math/summary.h"
#include "ops/registry.h"

namespace plumb::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::Not;
using ::testing::StartsWith;
using Values = std::vector<ValueId>;

/// Normal floats of every size and both signs, and the special values.
Tensor floats_of_every_size() {
  std::vector<float> values = {0, -0.0F, INFINITY, -INFINITY, NAN, 1, -1};
  for (uint32_t bits = 0x00800000; bits < 0x7F800000; bits += 0x0007FFC3) {
    values.insert(values.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits + 77)});
  }
  return Tensor::vector(values);
}

/// Every half, and the floats at and beside the ties between them.
Tensor around_every_half() {
  std::vector<float> values;
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const auto half = static_cast<float>(std::bit_cast<Float16>(static_cast<uint16_t>(bits)));
    const float tie =
        half + std::copysign(std::ldexp(1.0F, std::max(std::ilogb(half), -14) - 11), half);
    values.insert(values.end(),
                  {half, tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)});
  }
  return Tensor::vector(values);
}

void expect_plain_bits(const Graph& graph, const Tensors& inputs) {
  const Tensors expected = interpret(graph, inputs);
  const Tensors actual =
      run_on_device(graph, inputs, {.integers = false, .backend = tested_backend()});
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(have_same_bits(expected[i], actual[i])) << "output " << i;
  }
  EXPECT_THAT(placement_of(graph, inputs), Each(Not(StartsWith("cpu plain"))));
}

ValueId cast(GraphBuilder& graph, ValueId x, DType type) {
  return graph.op("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
}

TEST(VulkanShaders, FunctionsAreAccurateAtEverySize) {
  // A device may flush results that are subnormal.
  constexpr double kPlaces = 8 * 0x1p-24;
  constexpr double kSmallestNormal = 0x1p-126;
  for (const char* type : {"Exp", "Log", "Erf", "Tanh", "Sigmoid", "Softplus", "Sin", "Cos", "Atan",
                           "Sqrt", "Reciprocal"}) {
    RandomCase test(0, DType::Float32, false);
    const Graph graph =
        test.graph.finish({test.graph.op(type, {test.given(floats_of_every_size())})});
    const std::vector<double> wanted = interpret(graph, test.inputs)[0].to_doubles();
    const std::vector<double> found = run_on_device(graph, test.inputs)[0].to_doubles();
    for (size_t i = 0; i < wanted.size(); ++i) {
      ASSERT_TRUE(std::abs(found[i] - wanted[i]) <=
                      kPlaces * std::abs(wanted[i]) + kSmallestNormal ||
                  found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i])))
          << type << " of " << test.inputs[0].values<float>()[i] << " is " << found[i] << ", not "
          << wanted[i];
    }
  }
}

TEST(VulkanShaders, RoundToEveryNarrowTypeAsThePlainOperatorsDo) {
  RandomCase test(0, DType::Float32, false);
  GraphBuilder& graph = test.graph;
  const ValueId x = test.given(around_every_half());
  Values outputs = {cast(graph, x, DType::Float16), cast(graph, x, DType::BFloat16)};
  for (const DType type : {DType::Float8E4M3, DType::Float8E5M2, DType::Int4, DType::UInt4}) {
    const ValueId zero = graph.constant(Tensor::scalar(0.0F).converted(type));
    const ValueId levels = graph.op("QuantizeLinear", {x, graph.scalar(0.5F), zero});
    outputs.insert(outputs.end(),
                   {levels, graph.op("DequantizeLinear", {levels, graph.scalar(3), zero})});
  }
  expect_plain_bits(graph.finish(outputs), test.inputs);
}

TEST(VulkanShaders, HalfInstructionsAreTheDevicesOwn) {
  if (!tested_backend()->device().has_half_arithmetic) {
    GTEST_SKIP() << "the device has no half arithmetic";
  }
  RandomCase test(0, DType::Float16, false);
  const ValueId x = test.given(around_every_half().converted(DType::Float16));
  const ValueId y = test.given(test.values(test.inputs[0].shape(), 100).converted(DType::Float16));
  const Graph graph = test.graph.finish({test.graph.op("Sub", {test.graph.op("Mul", {x, y}), x})});
  const auto in_half = [](const Graph& /*owner*/, const Node& node) {
    return with_arithmetic(node.op, DType::Float16);
  };
  // Sums and products are correctly rounded on every device.
  expect_plain_bits(with_ops(graph, in_half), test.inputs);
}

TEST(VulkanShaders, QuotientsThatAreWholeComeOutWhole) {
  RandomCase test(0, DType::Float32, false);
  std::vector<float> divisors;
  std::vector<float> multiples;
  for (int i = 1; i < 4000; ++i) {
    divisors.push_back(static_cast<float>(i));
    multiples.push_back(static_cast<float>(i * test.number(1, 4000)));
  }
  const ValueId quotients = test.graph.op(
      "Div", {test.given(Tensor::vector(multiples)), test.given(Tensor::vector(divisors))});
  expect_plain_bits(test.graph.finish({quotients}), test.inputs);
}

TEST(VulkanShaders, LargeIntegersBecomeTheNearestFloat) {
  std::vector<int64_t> values = {INT64_MIN, INT64_MAX};
  for (int shift = 20; shift < 39; ++shift) {
    for (const int64_t nudge : {-1, 0, 1}) {
      const int64_t near_tie = (((int64_t{1} << 24) + 1 + shift % 2 * 2) << shift) + nudge;
      values.insert(values.end(), {near_tie, -near_tie});
    }
  }
  RandomCase test(0, DType::Float32, false);
  expect_plain_bits(
      test.graph.finish({cast(test.graph, test.given(Tensor::vector(values)), DType::Float32)}),
      test.inputs);
}

TEST(VulkanShaders, ElementsArePickedByTheirPositions) {
  for (const DType type : {DType::Float32, DType::Float16}) {
    RandomCase test(1, type, true);
    GraphBuilder& graph = test.graph;
    const ValueId x = graph.op("Transpose", {graph.op("Neg", {test.input({2, 4, 6, 8})})},
                               {{"perm", Shape{0, 3, 1, 2}}});
    const auto pad = [&](const std::string& mode) {
      return graph.op("Pad", {x, graph.integers({0, 0, 2, 1, 0, 1, 3, -1})}, {{"mode", mode}});
    };
    const Attributes blocks = {{"blocksize", int64_t{2}}};
    expect_plain_bits(
        graph.finish(
            {pad("reflect"), pad("edge"), pad("wrap"),
             graph.op("Tile", {x, graph.integers({1, 2, 1, 3})}),
             graph.op("DepthToSpace", {x}, blocks), graph.op("SpaceToDepth", {x}, blocks),
             graph.op("Gather", {x, graph.integers({5, -1, 0})}, {{"axis", int64_t{1}}}),
             graph.op("GatherND", {x, graph.constant(Tensor::of<int64_t>({2, 2}, {1, 7, 0, 2}))})}),
        test.inputs);
  }
}

TEST(VulkanShaders, StatisticsAreThoseOfTheKernel) {
  for (const int64_t size : {int64_t{1}, int64_t{7}, 2 * kSummarizedAtOnce + 3}) {
    RandomCase test(0, DType::Float32, size > 1);
    const ValueId x = test.graph.op("Mul", {test.input({size}), test.scalar(1e30F)});
    const Graph graph = test.graph.finish(
        {x, test.graph.op({.type = std::string(kSummarize), .domain = std::string(kInternalDomain)},
                          {x}, 1)[0]});
    const Tensors outputs = run_on_device(graph, test.inputs);
    const ValueSummary wanted =
        summarize(outputs[0].values<float>().data(), static_cast<size_t>(size));
    const auto exact_parts = [](const ValueSummary& of) {
      return std::tuple(of.min, of.max, of.smallest_magnitude, of.nans, of.infinities);
    };
    for (const Tensor& rows : {outputs[1], interpret(graph, test.inputs)[1]}) {
      EXPECT_EQ(exact_parts(merged_summary(rows)), exact_parts(wanted));
      EXPECT_NEAR(merged_summary(rows).sum_of_squares / wanted.sum_of_squares, 1, 1e-5);
    }
    EXPECT_THAT(placement_of(graph, test.inputs), Contains("summarize"));
  }
}

TEST(VulkanShaders, AScaleMayRepeatWithinARow) {
  RandomCase test(0, DType::Float32, false);
  const ValueId x = test.input({2, 3, 5, 8});
  const auto norm = [&](ValueId scale, ValueId bias) {
    return test.graph.op("LayerNormalization", {x, scale, bias}, {{"axis", int64_t{1}}});
  };
  expect_faithful(test.graph.finish({norm(test.weights({8}), test.weights({3, 1, 1})),
                                     norm(test.input({5, 1}), test.input({2, 1, 1, 8}))}),
                  test.inputs);
}

TEST(VulkanShaders, MoreWorkgroupsThanOneDimensionHolds) {
  RandomCase test(0, DType::Float32, false);
  const Graph graph = test.graph.finish(
      {test.graph.op("ReduceMax", {test.input({66001, 17}), test.graph.integers({1})})});
  expect_plain_bits(graph, test.inputs);
}

TEST(VulkanShaders, LongSumsAreWhole) {
  const auto ones = [](const Shape& shape) {
    return Tensor::of(shape, std::vector<float>(element_count(shape), 1));
  };
  for (const int64_t length : {131000, 4194304, 4200000}) {
    RandomCase test(0, DType::Float32, false);
    GraphBuilder& graph = test.graph;
    const ValueId rows = test.given(ones({3, length}));
    const ValueId columns = test.given(ones({length, 2}));
    const Graph whole = graph.finish(
        {graph.op("ReduceSum", {rows, graph.integers({1})}),
         graph.op("ReduceSum", {columns, graph.integers({0})}), graph.op("MatMul", {rows, columns}),
         graph.op("ReduceMin",
                  {graph.op("Reciprocal", {graph.op("Softmax", {rows})}), graph.integers({1})})});
    for (const Tensor& sums : run_on_device(whole, test.inputs)) {
      EXPECT_THAT(sums.to_doubles(), Each(::testing::DoubleNear(static_cast<double>(length), 1)));
    }
  }
}

TEST(VulkanShaders, TheLongestLoopsReachTheirLastTerm) {
  const auto last_is_one = [](const Shape& shape) {
    Tensor values(DType::Float32, shape);
    values.mutable_values<float>().back() = 1;
    return values;
  };
  for (const int64_t taps : {8192, 11000}) {
    RandomCase test(0, DType::Float32, false);
    const ValueId x = test.given(last_is_one({1, 1, taps, 1, 1}));
    const Graph graph =
        test.graph.finish({test.graph.op("MaxPool", {x}, {{"kernel_shape", Shape{taps, 1, 1}}})});
    EXPECT_EQ(run_on_device(graph, test.inputs)[0].to_double(), 1);
  }
  // Half sums are never sliced.
  RandomCase test(0, DType::Float16, false);
  const Values factors = {test.given(last_is_one({1, 131072}).converted(DType::Float16)),
                          test.given(last_is_one({131072, 1}).converted(DType::Float16))};
  const Graph graph = test.graph.finish(
      test.graph.op({.type = "MatMul", .accumulator = DType::Float16}, factors, 1));
  EXPECT_EQ(run_on_device(graph, test.inputs)[0].to_double(), 1);
  EXPECT_THAT(placement_of(graph, test.inputs), Contains("matmul"));
}

TEST(VulkanShaders, ProductsOfManyTiles) {
  for_random_cases(6, [](RandomCase& test) {
    GraphBuilder& graph = test.graph;
    const int64_t rows = test.number(100, 300);
    const int64_t depth = test.number(200, 600);
    const int64_t columns = test.number(100, 200);
    const ValueId product = graph.op(
        "MatMul", {graph.op("Neg", {test.input({rows, depth})}), test.weights({depth, columns})});
    const ValueId image = graph.op("Neg", {test.input({1, 120, 7, 7})});
    const ValueId conv = graph.op("Conv", {image, test.weights({66, 60, 3, 3}), test.weights({66})},
                                  {{"pads", Shape{1, 1, 1, 1}}, {"group", int64_t{2}}});
    return Values{graph.op("Add", {product, test.input({rows, 1})}), graph.op("Relu", {conv})};
  });
}

TEST(VulkanShaders, ProductsOfBytesAtTheEndsOfTheirRange) {
  // The deepest that int32 holds.
  constexpr int64_t kDepth = 33024;
  for (const DType type : {DType::UInt8, DType::Int8}) {
    auto grid = QuantParams::of(type);
    grid.zero_point = grid.most;
    QuantizedCase test(0);
    const auto lowest = [&](const Shape& shape) {
      return Tensor::of(shape, std::vector<int64_t>(element_count(shape), grid.least))
          .converted(type);
    };
    const Graph graph = test.graph.finish({test.graph.op(
        "MatMul", {test.dequantize(test.given(lowest({3, kDepth})), grid),
                   test.dequantize(test.graph.constant(lowest({kDepth, 5})), grid)})});
    EXPECT_THAT(run_on_device(graph, test.inputs)[0].to_doubles(),
                Each(static_cast<float>(kDepth * 255 * 255)));
    EXPECT_THAT(placement_of(graph, test.inputs), Contains(StartsWith("integer matmul")));
  }
}

TEST(VulkanShaders, WinogradsMethodKeepsSpecialValuesInTheirWindows) {
  RandomCase test(2, DType::Float32, true);
  const ValueId x = test.graph.op("Concat", {test.input({2, 17, 7, 9}), test.input({2, 18, 7, 9})},
                                  {{"axis", int64_t{1}}});
  const Graph graph = test.graph.finish(
      {test.graph.op("Conv", {x, test.weights({33, 35, 3, 3}, 0.05F), test.weights({33})},
                     {{"pads", Shape{1, 0, 1, 1}}})});
  EXPECT_THAT(placement_of(graph, test.inputs), Contains("winograd 2x2"));
  const std::vector<double> expected = interpret(graph, test.inputs)[0].to_doubles();
  EXPECT_THAT(expected, Contains(INFINITY));
  EXPECT_THAT(run_on_device(graph, test.inputs)[0].to_doubles(),
              ::testing::Pointwise(::testing::NanSensitiveDoubleNear(1e-5), expected));
}

}  // namespace
}  // namespace plumb::testing
