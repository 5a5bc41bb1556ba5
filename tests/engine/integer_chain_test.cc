// Integer layers with their activations, alone and in chains. An observed run has a step for each
// node, and a fused one must give its bits.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "engine/quantized_case.h"
#include "engine/tested_device.h"
#include "kernels/integer_tile.h"
#include "kernels/targets.h"
#include "kernels/thread_pool.h"
#include "ops/evaluate.h"

namespace plumb::testing {
namespace {

/// Layers as plumb's quantizer writes them: only their inputs are rounded.
class QuantizedLayers {
 public:
  QuantizedLayers(QuantizedCase& test, const Shape& shape)
      : test_(test), graph_(test.graph), x_(test.input(shape)), channels_(shape[1]) {}

  ValueId result() const { return x_; }
  ValueId levels() { return test_.quantize(x_, grid_); }

  void conv(int64_t filters, int64_t groups, int64_t side, int64_t stride = 1) {
    const Shape shape = {filters, channels_ / groups, side, side};
    const auto depth = static_cast<float>(shape[1] * side * side);
    const auto steps = QuantParams::of(DType::Int8, 0.015F / std::sqrt(depth));
    const ValueId weights = test_.dequantize(graph_.constant(test_.levels(shape, steps)), steps);
    x_ =
        graph_.op("Conv", {test_.dequantize(levels(), grid_), weights, test_.bias(filters)},
                  {{"group", groups}, {"pads", Shape(4, side / 2)}, {"strides", Shape(2, stride)}});
    channels_ = filters;
  }

  void depthwise(int64_t side, int64_t stride) { conv(channels_, channels_, side, stride); }
  void apply(const std::string& type) { x_ = graph_.op(type, {x_}); }
  void silu() { x_ = graph_.op("Mul", {x_, graph_.op("Sigmoid", {x_})}); }
  void rescale() { x_ = graph_.op("Mul", {x_, test_.weights({channels_, 1, 1})}); }

  void random_activation() {
    if (test_.chance(0.3)) {
      silu();
    } else if (test_.chance(0.8)) {
      apply(test_.pick<std::string>({"Relu", "HardSwish", "Tanh", "Sigmoid"}));
    }
    if (test_.chance(0.5)) {
      rescale();
    }
  }

  void squeeze_and_excite() {
    x_ = graph_.op("Mul", {x_, graph_.op("Sigmoid", {graph_.op("GlobalAveragePool", {x_})})});
  }

 private:
  QuantizedCase& test_;
  GraphBuilder& graph_;
  ValueId x_;
  int64_t channels_;
  QuantParams grid_ = QuantParams::of(integer_kernels().quad_input, 0.03F, 41);
};

void expect_fused_as_observed(const Graph& graph, const Tensors& inputs) {
  ThreadPool one_thread(1);
  ThreadPool three_threads(3);
  for_each_target([&] {
    const Engine engine(graph, {.backend = tested_backend()});
    TypeRecorder recorder;
    const Tensor observed = Context(engine, one_thread).run(inputs, &recorder)[0];
    EXPECT_TRUE(have_same_bits(observed, Context(engine, one_thread).run(inputs)[0]));
    EXPECT_TRUE(have_same_bits(observed, Context(engine, three_threads).run(inputs)[0]));
  });
}

TEST(Integers, ALayerAppliesItsActivation) {
  for (unsigned seed = 0; seed < cases_of(60) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    QuantizedCase test(seed);
    const int64_t channels = test.number(3, seed % 5 == 0 ? 200 : 40);
    QuantizedLayers layers(test, {test.number(1, 2), channels, test.number(1, 13),
                                  test.number(1, seed % 7 == 0 ? 70 : 13)});
    if (seed % 3 == 0) {
      layers.depthwise(test.pick<int64_t>({3, 5, 7}), test.number(1, 2));
    } else {
      layers.conv(test.number(1, 70), 1, seed % 3 == 1 ? 1 : 3);
    }
    layers.random_activation();
    const Graph graph = test.graph.finish({test.chance(0.7) ? layers.levels() : layers.result()});
    expect_fused_as_observed(graph, test.inputs);

    ThreadPool pool(1);
    const Engine engine(graph, {.backend = tested_backend()});
    expect_near(interpret(graph, test.inputs)[0], Context(engine, pool).run(test.inputs)[0]);
  }
}

TEST(IntegerChains, GiveTheBitsOfTheirLayers) {
  constexpr unsigned kCases = 30;
  // Without products of bytes, as on a Cortex-A72, a pointwise layer ends a chain.
  const bool has_byte_products = integer_kernels().has_quads || integer_kernels().has_paired_quads;
  unsigned chained = 0;
  for (unsigned seed = 0; seed < kCases && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    QuantizedCase test(seed);
    const auto channels = [&] { return test.pick<int64_t>({16, 24, 32, 40, 72, 100}); };
    QuantizedLayers layers(test, {test.number(1, 2), channels(), test.number(9, 24),
                                  test.number(9, seed % 4 == 0 ? 80 : 20)});
    for (int64_t count = test.number(2, 4); count > 0; --count) {
      if (test.chance(has_byte_products ? 0.5 : 0.25)) {
        layers.conv(channels(), 1, 1);
      } else {
        layers.depthwise(test.pick<int64_t>({3, 5}), test.number(1, 2));
      }
      layers.random_activation();
      if (test.chance(0.25)) {
        layers.squeeze_and_excite();
      }
    }
    const Graph graph = test.graph.finish({test.chance(0.5) ? layers.levels() : layers.result()});
    expect_fused_as_observed(graph, test.inputs);
    const auto is_chain = [](const std::string& kernel) {
      return kernel.find("+ integer") != std::string::npos;
    };
    chained += std::ranges::any_of(kernels_of(graph, test.inputs, 3), is_chain) ? 1 : 0;
  }
  EXPECT_GT(chained, kCases / 3);
}

TEST(IntegerChains, EveryProcessorWithFusedProductsGivesTheSameBits) {
  QuantizedCase test(0);
  QuantizedLayers layers(test, {1, 24, 19, 22});
  for (const char* activation : {"HardSwish", "Sigmoid", "Erf"}) {
    layers.conv(72, 1, 1);
    layers.silu();
    layers.rescale();
    layers.depthwise(5, 1);
    layers.apply(activation);
    layers.squeeze_and_excite();
    layers.conv(24, 1, 1);
  }
  const Graph graph = test.graph.finish({layers.result()});
  ThreadPool pool(1);
  const Engine best(graph);
  const Tensor expected = Context(best, pool).run(test.inputs)[0];
  for (const std::string& target : simd_targets()) {
    if (target == "AVX2" || target == "NEON") {
      const ScopedSimdTarget chosen(target);
      const Engine engine(graph);
      EXPECT_TRUE(have_same_bits(expected, Context(engine, pool).run(test.inputs)[0])) << target;
    }
  }
}

TEST(IntegerChains, NoFloatsLieBetweenTwoLayers) {
  QuantizedCase test(0);
  QuantizedLayers layers(test, {1, 32, 1, 1});
  layers.conv(32, 1, 1);
  layers.silu();
  layers.rescale();
  layers.conv(8, 1, 1);
  EXPECT_THAT(kernels_of(test.graph.finish({layers.result()}), test.inputs),
              ::testing::Contains("pointwise").Times(1))
      << "only the input has a step to quantize it";
}

}  // namespace
}  // namespace plumb::testing
