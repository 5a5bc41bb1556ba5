// Products and lookups that read weights as they are stored, against the plain operators.

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/random_case.h"
#include "engine/tested_device.h"
#include "kernels/parallel.h"
#include "kernels/thread_pool.h"
#include "ops/evaluate.h"

namespace plumb::testing {
namespace {

using ::testing::Contains;
using ::testing::FloatNear;
using ::testing::Pointwise;
using ::testing::StartsWith;

constexpr unsigned kCases = 24;

Tensor output_of(const Graph& graph, const Tensors& inputs, int threads, bool packs_weights) {
  const Engine engine(graph, {.packs_weights = packs_weights, .backend = tested_backend()});
  ThreadPool pool(threads);
  return Context(engine, pool).run(inputs).front().clone();
}

std::vector<float> as_floats(const Tensor& tensor) {
  const Tensor wide = tensor.converted(DType::Float32);
  return {wide.values<float>().begin(), wide.values<float>().end()};
}

void expect_as_plain(const Graph& graph, const Tensors& inputs) {
  const std::vector<float> expected = as_floats(interpret(graph, inputs).front());
  for_each_target([&] {
    const Tensor alone = output_of(graph, inputs, 1, true);
    EXPECT_THAT(as_floats(alone), Pointwise(FloatNear(1e-4F), expected));
    EXPECT_TRUE(have_same_bits(alone, output_of(graph, inputs, 3, true)));
  });
}

ValueId levels(RandomCase& test, const Shape& shape, DType type, int64_t low, int64_t high) {
  std::vector<int64_t> values(static_cast<size_t>(element_count(shape)));
  std::generate(values.begin(), values.end(), [&] { return test.number(low, high); });
  return test.graph.constant(Tensor::of(shape, values).converted(type));
}

/// Half of the time, float16 holds them exactly.
ValueId scales(RandomCase& test, const Shape& shape, float size) {
  const Tensor values = test.values(shape, size);
  return test.graph.constant(
      test.chance(0.5) ? values : values.converted(DType::Float16).converted(DType::Float32));
}

int64_t some_rows(RandomCase& test) {
  return test.pick<int64_t>({1, 1, 2, 7, 33});
}

TEST(NarrowWeights, MatMulNBitsIsReadPacked) {
  for (unsigned seed = 0; seed < cases_of(2 * kCases); ++seed) {
    SCOPED_TRACE(seed);
    RandomCase test(seed, DType::Float32, false);
    const auto bits = test.pick<int64_t>({4, 8});
    const auto block = test.pick<int64_t>({16, 32, 128});
    const int64_t depth = 8 * test.number(5, 40);
    const int64_t columns = test.number(60, 200);  // A smaller matrix is folded.
    const int64_t blocks = divide_up(depth, block);
    ValueIds inputs = {test.input({some_rows(test), depth}),
                       levels(test, {columns, blocks, block * bits / 8}, DType::UInt8, 0, 255),
                       scales(test, {columns, blocks}, bits == 4 ? 0.02F : 0.001F)};
    if (test.chance(0.5)) {
      inputs.push_back(levels(test, {columns, divide_up(blocks * bits, 8)}, DType::UInt8, 0, 255));
    }
    const bool rounds = seed % 2 == 1;
    const Attributes sizes = {{"K", depth},
                              {"N", columns},
                              {"bits", bits},
                              {"block_size", block},
                              {"accuracy_level", int64_t{rounds ? 4 : 0}}};
    const Graph graph = test.graph.finish(test.graph.op(
        {.type = "MatMulNBits", .attributes = sizes, .opset = 1, .domain = "com.microsoft"}, inputs,
        1));
    EXPECT_THAT(kernels_of(graph, test.inputs),
                Contains(fmt::format("matmul {}-bit{}", bits, rounds ? " by int8" : "")));
    expect_as_plain(graph, test.inputs);
  }
}

/// A matrix whose blocks run along `axis`.
ValueId dequantized(RandomCase& test, const Shape& shape, int64_t axis) {
  constexpr int64_t kBlock = 32;
  const auto type = test.pick<DType>({DType::Int4, DType::UInt4, DType::Int8, DType::UInt8});
  const int64_t count = int64_t{1} << bits_of(type);
  const int64_t low = type == DType::Int4 || type == DType::Int8 ? -count / 2 : 0;
  Shape blocks = shape;
  blocks[axis] = divide_up(shape[axis], kBlock);
  ValueIds inputs = {levels(test, shape, type, low, low + count - 1),
                     scales(test, blocks, 0.2F / static_cast<float>(count))};
  if (test.chance(0.5)) {
    inputs.push_back(levels(test, blocks, type, low, low + count - 1));
  }
  return test.graph.op("DequantizeLinear", inputs, {{"axis", axis}, {"block_size", kBlock}});
}

TEST(NarrowWeights, BlocksOfDequantizeLinearAreReadPacked) {
  for (unsigned seed = 0; seed < cases_of(kCases); ++seed) {
    SCOPED_TRACE(seed);
    RandomCase test(seed, DType::Float32, false);
    const int64_t depth = 8 * test.number(5, 40);
    const int64_t columns = test.number(2, 140);
    const ValueId weights =
        test.chance(0.5) ? dequantized(test, {depth, columns}, 0)
                         : test.graph.op("Transpose", {dequantized(test, {columns, depth}, 1)});
    const Graph graph = test.graph.finish(
        {test.graph.op("MatMul", {test.input({some_rows(test), depth}), weights})});
    EXPECT_THAT(kernels_of(graph, test.inputs), Contains(StartsWith("matmul ")));
    expect_as_plain(graph, test.inputs);
  }
}

TEST(NarrowWeights, ALookupDequantizesOnlyItsRows) {
  for (unsigned seed = 0; seed < cases_of(kCases); ++seed) {
    SCOPED_TRACE(seed);
    RandomCase test(seed, DType::Float32, false);
    const ValueId table = dequantized(test, {50, test.number(1, 100)}, seed % 2);
    const ValueId rows = test.given(Tensor::of<int64_t>({1, 3}, {test.number(0, 49), -1, 0}));
    expect_as_plain(test.graph.finish({test.graph.op("Gather", {table, rows})}), test.inputs);
  }
}

TEST(NarrowWeights, FloatsInPlaceGiveTheBitsOfPackedOnes) {
  for (unsigned seed = 0; seed < cases_of(kCases); ++seed) {
    SCOPED_TRACE(seed);
    RandomCase test(seed, DType::Float32, false);
    const int64_t depth = test.number(1, 300);
    const int64_t columns = test.number(1, 300);
    const ValueId weights = test.chance(0.5)
                                ? test.weights({depth, columns})
                                : test.graph.op("Transpose", {test.weights({columns, depth})});
    const Graph graph = test.graph.finish(
        {test.graph.op("MatMul", {test.input({some_rows(test), depth}), weights})});
    for_each_target([&] {
      EXPECT_TRUE(have_same_bits(output_of(graph, test.inputs, 1, true),
                                 output_of(graph, test.inputs, 2, false)));
    });
  }
}

}  // namespace
}  // namespace plumb::testing
