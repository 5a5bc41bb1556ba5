// What runs where, and in how many submissions.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/quantized_case.h"
#include "engine/vulkan/backend.h"
#include "engine/vulkan/on_device.h"
#include "engine/vulkan/program.h"
#include "engine/weight_cache.h"
#include "ops/evaluate.h"

namespace plumb::testing {
namespace {

using ::testing::Contains;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Not;
using ::testing::Pointwise;
using ::testing::StartsWith;

class VulkanPlacement : public ::testing::Test {
 protected:
  ValueId conv(ValueId x, int64_t channels, int64_t filters, int64_t groups = 1) {
    return graph.op(
        "Conv",
        {x, test.weights({filters, channels / groups, 3, 3}, 0.1F), test.weights({filters})},
        {{"pads", Shape{1, 1, 1, 1}}, {"group", groups}});
  }

  void expect_right(const Graph& whole,
                    const EngineOptions& options = {.backend = tested_backend()}) const {
    EXPECT_THAT(run_on_device(whole, test.inputs, options)[0].to_doubles(),
                Pointwise(DoubleNear(1e-4), interpret(whole, test.inputs)[0].to_doubles()));
  }

  RandomCase test{0, DType::Float32, false};
  GraphBuilder& graph = test.graph;
};

TEST_F(VulkanPlacement, ANetworkIsOneSubmission) {
  ValueId x = graph.op("Relu", {conv(test.input({1, 3, 9, 9}), 3, 16)});
  x = graph.op("Concat", {conv(x, 16, 16, 16), graph.op("Swish", {conv(x, 16, 16)})},
               {{"axis", int64_t{1}}});
  x = graph.op("MaxPool", {x}, {{"kernel_shape", Shape{2, 2}}});
  x = graph.op("Flatten", {graph.op("GlobalAveragePool", {x})});
  const Graph whole =
      graph.finish({graph.op("Softmax", {graph.op("MatMul", {x, test.weights({32, 10})})})});
  EXPECT_THAT(
      placement_of(whole, test.inputs),
      ElementsAre("conv", "depthwise", "conv", "pool", "reduce", "matmul", "softmax", "transfer"));
  expect_right(whole);
}

TEST_F(VulkanPlacement, TransposedConvolutionsAndResizingStayThere) {
  ValueId x = graph.op("ConvTranspose", {test.input({1, 6, 5, 4}), test.weights({6, 5, 3, 3})},
                       {{"strides", Shape{2, 2}}, {"pads", Shape{1, 0, 0, 1}}});
  x = graph.op("Resize", {x, kNone, graph.constant(Tensor::vector<float>({1, 1, 2, 1.5F}))},
               {{"mode", std::string("linear")}});
  x = graph.op("InstanceNormalization", {x, test.weights({5}), test.weights({5})});
  const Graph whole =
      graph.finish({graph.op("Pad", {x, graph.integers({0, 0, 1, 1, 0, 0, 2, 0})})});
  EXPECT_THAT(placement_of(whole, test.inputs), Each(Not(StartsWith("cpu"))));
  expect_right(whole);
}

TEST_F(VulkanPlacement, WhatHasNoShaderRunsOnTheCpuBetweenTwoTransfers) {
  const ValueId sums =
      graph.op("CumSum", {conv(test.input({1, 3, 5, 5}), 3, 4), graph.integers({2})});
  const Graph whole = graph.finish({graph.op("Tanh", {sums})});
  ThreadPool pool(1);
  const Engine engine(whole, {.backend = tested_backend()});
  std::vector<int64_t> bytes;
  for (const StepProfile& step : Context(engine, pool).profile(test.inputs)) {
    bytes.insert(bytes.end(), static_cast<size_t>(step.submissions), step.transferred_bytes);
  }
  EXPECT_THAT(bytes, ElementsAre(4 * (75 + 100), 4 * (100 + 100)));
  EXPECT_THAT(placement_of(whole, test.inputs), Contains("cpu plain CumSum"));
  expect_right(whole);
}

TEST_F(VulkanPlacement, LookupsAndIntegersOnTheHostDoNotSplitASubmission) {
  const ValueId ids = test.given(Tensor::of<int64_t>({3}, {2, 0, 7}));
  const ValueId first = graph.op("Tanh", {graph.op("Gather", {test.weights({40, 8}), ids})});
  const ValueId product = graph.op("MatMul", {first, test.weights({8, 8})});
  const ValueId second = graph.op("Gather", {test.weights({40, 8}), graph.op("Add", {ids, ids})});
  const Graph whole = graph.finish({graph.op("Add", {product, second})});
  EXPECT_THAT(placement_of(whole, test.inputs), Contains("transfer").Times(1));
  expect_right(whole);
}

TEST_F(VulkanPlacement, NamedNodesStayOnTheCpuEvenInsideAConcat) {
  const ValueId x = test.input({1, 16, 4, 4});
  const Graph whole = graph.finish({graph.op(
      "Concat", {conv(x, 16, 16), conv(x, 16, 16), conv(x, 16, 16)}, {{"axis", int64_t{1}}})});
  for (const Node& node : whole.nodes()) {
    const EngineOptions options{.backend = tested_backend(), .cpu_nodes = {node.name}};
    EXPECT_THAT(placement_of(whole, test.inputs, options),
                Contains("conv").Times(node.op->is("Conv") ? 2 : 3));
    expect_right(whole, options);
  }
}

TEST_F(VulkanPlacement, ATailWithMoreInputsThanBindingsIsCut) {
  ValueId x = graph.op("MatMul", {test.input({5, 6}), test.weights({6, 7})});
  for (int i = 0; i < 9; ++i) {
    x = graph.op("Sum", {x, test.input({5, 7}), test.input({7})});
  }
  const Graph whole = graph.finish({x});
  EXPECT_THAT(placement_of(whole, test.inputs), Each(Not(StartsWith("cpu"))));
  expect_right(whole);
}

TEST_F(VulkanPlacement, WhatTheHeadAndTheTailBothReadCountsTwice) {
  const ValueId x = test.input({1, 4, 3, 3});
  ValueId y = graph.op("Add", {conv(x, 4, 4), x});
  for (int i = 0; i < 11; ++i) {
    y = graph.op("Add", {y, test.input({4, 1, 1})});
  }
  expect_right(graph.finish({y}));
}

TEST_F(VulkanPlacement, NeitherAConcatNorARepeatedViewOutgrowsABinding) {
  vulkan::Adapter adapter = tested_adapter();
  adapter.properties.limits.maxStorageBufferRange = 4096;
  const EngineOptions options{.backend = vulkan::open_backend(adapter)};
  const ValueId x = test.input({1, 3, 7, 7});
  expect_right(
      graph.finish({graph.op("Concat", {conv(x, 3, 16), conv(x, 3, 16)}, {{"axis", int64_t{1}}})}),
      options);
  const ValueId repeated = graph.op("Expand", {x, graph.integers({9, 3, 7, 7})});
  expect_right(graph.finish({graph.op("ReduceMean", {repeated})}), options);
}

TEST_F(VulkanPlacement, ATensorBeyondOneBindingIsLeftToTheCpu) {
  vulkan::Adapter adapter = tested_adapter();
  adapter.properties.limits.maxStorageBufferRange = 4096;
  const EngineOptions options{.backend = vulkan::open_backend(adapter)};
  const ValueId small = graph.op("MatMul", {test.input({4, 8}), test.weights({8, 8})});
  const ValueId large = graph.op("MatMul", {small, test.weights({8, 200}, 0.1F)});
  const Graph whole = graph.finish({graph.op("Tile", {large, graph.integers({2, 1})})});
  EXPECT_THAT(placement_of(whole, test.inputs, options),
              ElementsAre("matmul", "transfer", "cpu matmul", "cpu plain Tile"));
  expect_right(whole, options);
}

TEST_F(VulkanPlacement, WeightsAreUploadedOnceForAllShapesAndContexts) {
  const ValueId rows = graph.input("x", {-1, 128});
  const EngineOptions options{.weights = make_weight_cache(), .backend = tested_backend()};
  const Graph whole = graph.finish({graph.op("MatMul", {rows, test.weights({128, 64}, 0.1F)})});
  const Engine engine(whole, options);
  ThreadPool pool(1);
  Context context(engine, pool);
  // The arena grows under plans that have already been recorded.
  for (const int64_t count : {1, 9, 1, 40, 9, 1}) {
    const Tensors inputs = {test.values({count, 128})};
    EXPECT_THAT(context.run(inputs)[0].to_doubles(),
                Pointwise(DoubleNear(1e-4), interpret(whole, inputs)[0].to_doubles()));
  }
  run_on_device(whole, {test.values({3, 128})}, options);
  EXPECT_EQ(options.weights->bytes(), sizeof(float) * 128 * 64);
}

TEST(VulkanPrecisions, NarrowProductsTakeCooperativeMatricesWhereThereAreAny) {
  const vulkan::Adapter adapter = tested_adapter();
  RandomCase halves(0, DType::Float16, false);
  const ValueId x =
      halves.graph.op("Transpose", {halves.graph.op("Neg", {halves.input({40, 40})})});
  EXPECT_THAT(
      placement_of(halves.graph.finish({halves.graph.op("MatMul", {x, halves.weights({40, 24})})}),
                   halves.inputs),
      Contains(adapter.half_matrices ? "matmul by matrices" : "matmul"));

  QuantizedCase bytes(0);
  const auto grid = QuantParams::of(DType::Int8, 0.01F);
  const ValueId weights =
      bytes.dequantize(bytes.graph.constant(bytes.levels({40, 24}, grid)), grid);
  const ValueId product = bytes.graph.op("MatMul", {bytes.activation({9, 40}, grid), weights});
  EXPECT_THAT(placement_of(bytes.graph.finish({bytes.quantize(product, grid)}), bytes.inputs),
              ElementsAre(adapter.byte_matrices ? "integer matmul by matrices" : "integer matmul",
                          "transfer"));
}

TEST(VulkanPrecisions, FourBitWeightsStayPacked) {
  RandomCase test(0, DType::Float32, false);
  const ValueId levels =
      test.graph.constant(test.values({256, 256}, 4).converted(DType::Int8).converted(DType::Int4));
  const ValueId weights = test.graph.op("DequantizeLinear", {levels, test.weights({8, 256})},
                                        {{"axis", int64_t{0}}, {"block_size", int64_t{32}}});
  const Graph whole = test.graph.finish({test.graph.op("MatMul", {test.input({1, 256}), weights})});
  const EngineOptions options{.weights = make_weight_cache(), .backend = tested_backend()};
  EXPECT_THAT(placement_of(whole, test.inputs, options), ElementsAre("matmul 4-bit", "transfer"));
  EXPECT_EQ(options.weights->bytes(), 256 * 256 / 2);
}

TEST(VulkanBarriers, StandOnlyBetweenDispatchesThatMeet) {
  const auto dispatch = [](const std::vector<size_t>& slots) {
    vulkan::Dispatch made;
    for (const size_t slot : slots) {
      made.operands.push_back({.buffer = slot, .offset = 256 * slot, .bytes = 256});
    }
    return made;
  };
  // Two branches, their join, an unrelated step, and one that writes over what the join has read.
  EXPECT_THAT(vulkan::find_barriers({dispatch({1, 0}), dispatch({2, 0}), dispatch({3, 1, 2}),
                                     dispatch({4, 0}), dispatch({1, 0})}),
              ElementsAre(false, false, true, false, true));
}

}  // namespace
}  // namespace plumb::testing
