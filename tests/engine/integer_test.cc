#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "engine/quantized_case.h"
#include "engine/tested_device.h"
#include "engine/weight_cache.h"
#include "kernels/thread_pool.h"
#include "ops/evaluate.h"
#include "ops/quantized/quantize.h"

namespace plumb::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::StartsWith;

struct RandomWindow {
  Shape image;
  Shape kernel;
  Attributes attributes;
};

RandomWindow random_window(QuantizedCase& test, int64_t channels, bool dilates) {
  RandomWindow window{{test.number(1, 2), channels}};
  Shape strides;
  Shape dilations;
  Shape pads;
  const auto rank = test.pick<int64_t>({1, 2, 2, 2, 3});
  for (int64_t axis = 0; axis < rank; ++axis) {
    window.kernel.push_back(test.number(1, rank == 3 ? 2 : 3));
    strides.push_back(test.number(1, 2));
    dilations.push_back(dilates && test.chance(0.2) ? 2 : 1);
    window.image.push_back((window.kernel.back() - 1) * dilations.back() +
                           test.number(1, 18 / rank));
  }
  const bool is_padded = test.chance(0.6);
  for (int64_t end = 0; end < 2 * rank; ++end) {
    pads.push_back(is_padded ? test.number(0, window.kernel[end % rank] - 1) : 0);
  }
  window.attributes = {{"kernel_shape", window.kernel},
                       {"strides", strides},
                       {"dilations", dilations},
                       {"pads", pads}};
  return window;
}

ValueId random_conv(QuantizedCase& test, int64_t groups, int64_t channels, int64_t filters) {
  RandomWindow window = random_window(test, groups * channels, true);
  window.attributes.set("group", groups);
  Shape shape = {groups * filters, channels};
  shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
  std::vector<ValueId> inputs = {
      test.activation(window.image),
      test.quantized_weights(shape, 0, channels * element_count(window.kernel))};
  if (test.chance(0.7)) {
    inputs.push_back(test.bias(shape[0]));
  }
  Shape per_channel(shape.size() - 1, 1);
  per_channel[0] = shape[0];
  return test.ending(test.graph.op("Conv", inputs, window.attributes), per_channel);
}

TEST(Integers, Convolutions) {
  for_quantized_cases(120, "integer conv", [](QuantizedCase& test) {
    return test.chance(0.3)
               ? random_conv(test, test.number(2, 3), test.number(1, 8), test.number(2, 18))
               : random_conv(test, 1, test.pick<int64_t>({1, 3, 4, 6, 16, 44}), test.number(1, 70));
  });
}

TEST(Integers, FirstLayersOnPlanarPictures) {
  for_quantized_cases(30, "integer conv", [](QuantizedCase& test) {
    const ValueId picture = test.activation({2, 3, 5, test.number(3, 50)});
    const ValueId filters = test.quantized_weights({8, 3, 3, 3}, 0, 27);
    return test.ending(test.graph.op("Conv", {picture, filters}, {{"pads", Shape{1, 1, 1, 1}}}),
                       {8, 1, 1});
  });
}

TEST(Integers, DepthwiseConvolutions) {
  for_quantized_cases(100, "integer depthwise", [](QuantizedCase& test) {
    return random_conv(test, test.pick<int64_t>({2, 7, 16, 24, 32, 67, 96, 144}), 1, 1);
  });
}

TEST(Integers, MatrixProducts) {
  for_quantized_cases(120, "integer matmul", [](QuantizedCase& test) {
    const int64_t rows = test.number(1, test.chance(0.2) ? 130 : 14);
    const int64_t depth = test.number(1, rows < 8 ? 900 : 40);
    const int64_t columns = test.number(1, 90);
    GraphBuilder& graph = test.graph;
    if (test.chance(0.3)) {
      return test.ending(
          graph.op("Gemm",
                   {test.activation({rows, depth}),
                    test.quantized_weights({columns, depth}, 0, depth), test.bias(columns)},
                   {{"transB", int64_t{1}}, {"alpha", test.pick<float>({1, -0.5F})}}),
          {columns});
    }
    const auto left =
        test.pick<Shape>({{depth}, {rows, depth}, {2, 1, rows, depth}, {3, rows, depth}});
    ValueId right = kNone;
    if (test.chance(0.5)) {
      right = test.quantized_weights({depth, columns}, 1, depth);
    } else {
      const QuantParams grid = test.grid(2 / std::sqrt(static_cast<double>(depth)));
      right = test.chance(0.5) ? test.activation({3, depth, columns}, grid)
                               : graph.op("Transpose", {test.activation({columns, depth}, grid)});
    }
    const ValueId product = graph.op("MatMul", {test.activation(left), right});
    return test.ending(test.chance(0.5) ? graph.op("Add", {test.bias(columns), product}) : product,
                       {columns});
  });
}

TEST(Integers, SumsOfExtremesNeitherSaturateNorWrap) {
  constexpr int64_t kDepth = 70001;
  for (const DType a_type : {DType::UInt8, DType::Int8, DType::UInt16, DType::Int16}) {
    for (const DType b_type : {DType::UInt8, DType::Int8, DType::UInt16, DType::Int16}) {
      for (const bool flips : {false, true}) {
        auto a = QuantParams::of(a_type);
        auto b = QuantParams::of(b_type);
        a.zero_point = flips ? a.most : a.least;
        const int64_t x = flips ? a.least : a.most;
        const int64_t w = b.least < 0 ? b.least : b.most;
        QuantizedCase test(0);
        const ValueId row = test.given(Tensor::vector(std::vector(kDepth, x)).converted(a_type));
        const ValueId column =
            test.graph.constant(Tensor::of({kDepth, 1}, std::vector(kDepth, w)).converted(b_type));
        const Engine engine(test.graph.finish({test.graph.op(
                                "MatMul", {test.dequantize(row, a), test.dequantize(column, b)})}),
                            {.backend = tested_backend()});
        for_each_target([&] {
          ThreadPool pool(1);
          EXPECT_EQ(Context(engine, pool).run(test.inputs)[0].to_double(),
                    static_cast<float>(kDepth * (x - a.zero_point) * w))
              << name_of(a_type) << " by " << name_of(b_type);
        });
      }
    }
  }
}

TEST(Integers, Pools) {
  for_quantized_cases(100, "integer pool", [](QuantizedCase& test) {
    RandomWindow window = random_window(test, test.pick<int64_t>({1, 5, 16, 64, 70}), false);
    const QuantParams grid = test.grid(2);
    if (test.chance(0.2)) {
      const Shape image = {1, window.image[1], test.number(1, 30), test.number(1, 30)};
      return test.ending(test.graph.op("GlobalAveragePool", {test.activation(image, grid)}), {1});
    }
    const ValueId x = test.activation(window.image, grid);
    if (test.chance(0.5)) {
      window.attributes.set("ceil_mode", test.number(0, 1));
      return test.quantize(test.graph.op("MaxPool", {x}, window.attributes), grid);
    }
    window.attributes.set("count_include_pad", int64_t{1});
    return test.ending(test.graph.op("AveragePool", {x}, window.attributes), {1});
  });
}

TEST(Integers, Additions) {
  for_quantized_cases(100, "integer add", [](QuantizedCase& test) {
    const Shape shape = {test.number(1, 150), test.number(1, 150)};
    const ValueId turned = test.graph.op("Transpose", {test.activation({shape[1], shape[0]})});
    return test.ending(test.graph.op("Add", {test.activation(shape), turned}), {1}, 0);
  });
}

TEST(Integers, TablesGiveWhatThePlainOperatorsDo) {
  for (unsigned seed = 0; seed < cases_of(24); ++seed) {
    QuantizedCase test(seed);
    const ValueId x = test.activation(test.shape(3, 20), test.grid(12));
    const ValueId gate = test.graph.op(test.pick<std::string>({"Sigmoid", "Tanh", "Log"}), {x});
    const Tensor single = Tensor::scalar(0.3F).reshaped(Shape(seed % 4, 1));
    const ValueId y = test.graph.op(test.pick<std::string>({"Add", "PRelu"}),
                                    {test.graph.op("Mul", {x, gate}), test.graph.constant(single)});
    const Graph graph = test.graph.finish({test.quantize(y, test.grid(8))});
    expect_exact(graph, test.inputs);
    ThreadPool pool(1);
    const Engine engine(graph);
    EXPECT_TRUE(have_same_bits(Context(engine, pool).run(test.inputs)[0],
                               interpret(graph, test.inputs)[0]));
    EXPECT_THAT(kernels_of(graph, test.inputs), ElementsAre("integer table"));
  }
}

TEST(Integers, LevelsPassThroughMovementWithoutPairs) {
  for_quantized_cases(40, "integer conv", [](QuantizedCase& test) {
    GraphBuilder& graph = test.graph;
    const QuantParams grid = test.grid(2);
    const ValueId shared = test.activation({1, 4, 6, 6}, grid);
    const ValueId turned = graph.op("Transpose", {shared}, {{"perm", Shape{0, 1, 3, 2}}});
    ValueId x = graph.op("Concat", {shared, turned}, {{"axis", int64_t{1}}});
    x = graph.op("Pad", {x, graph.integers({0, 0, 1, 0, 0, 0, 0, 2})});
    x = graph.op("MaxPool", {x}, {{"kernel_shape", Shape{2, 2}}});
    x = graph.op("Resize", {x, kNone, graph.constant(Tensor::vector<float>({1, 1, 2, 2}))});
    return test.ending(graph.op("Conv", {x, test.quantized_weights({5, 8, 1, 1}, 0, 8)}),
                       {5, 1, 1});
  });
}

TEST(Integers, PartsOfAConcatAreQuantizedApart) {
  for_quantized_cases(40, "integer matmul", [](QuantizedCase& test) {
    const ValueId product =
        test.graph.op("MatMul", {test.activation({3, 9}), test.quantized_weights({9, 4}, 1, 9)});
    return test.ending(
        test.graph.op("Concat", {test.activation({3, 5}), product}, {{"axis", int64_t{1}}}), {1},
        0);
  });
}

TEST(Integers, QLinearOperators) {
  for_quantized_cases(20, "integer", [](QuantizedCase& test) {
    const bool is_conv = test.chance(0.5);
    const auto x = QuantParams::of(DType::UInt8, 0.02F, 77);
    const auto w = QuantParams::of(DType::Int8, 0.003F, static_cast<int32_t>(test.number(0, 1)));
    const auto y = QuantParams::of(DType::UInt8, 0.03F, 101);
    const Tensor weights = test.levels(is_conv ? Shape{6, 5, 2, 2} : Shape{7, 6}, w);
    std::vector<ValueId> inputs = {test.given(test.levels({1, 5, 4, 7}, x)),
                                   test.scalar(x.scale),
                                   test.zero_of(x),
                                   test.graph.constant(weights),
                                   test.scalar(w.scale),
                                   test.zero_of(w),
                                   test.scalar(y.scale),
                                   test.zero_of(y)};
    if (is_conv) {
      inputs.push_back(test.graph.constant(test.values({6}, 1e4F).converted(DType::Int32)));
    }
    return test.graph.op(is_conv ? "QLinearConv" : "QLinearMatMul", inputs);
  });
}

TEST(Integers, OnnxRuntimesOwnOperators) {
  for_quantized_cases(12, "integer", [](QuantizedCase& test) {
    const auto type = test.pick<std::string>({"Add", "Sigmoid", "GlobalAveragePool"});
    std::vector<ValueId> inputs;
    for (int operand = 0; operand < (type == "Add" ? 2 : 1); ++operand) {
      const auto grid =
          QuantParams::of(DType::UInt8, 0.02F, static_cast<int32_t>(test.number(0, 255)));
      inputs.insert(inputs.end(), {test.given(test.levels({1, 5, 4, 7}, grid)),
                                   test.scalar(grid.scale), test.zero_of(grid)});
    }
    inputs.insert(inputs.end(),
                  {test.scalar(0.03F), test.zero_of(QuantParams::of(DType::UInt8, 1, 101))});
    return test.graph.op({.type = "QLinear" + type, .domain = "com.microsoft"}, inputs, 1)[0];
  });
}

TEST(Integers, DynamicallyQuantizedLayers) {
  for (unsigned seed = 0; seed < cases_of(40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    QuantizedCase test(seed);
    GraphBuilder& graph = test.graph;
    const bool is_conv = seed % 2 == 0;
    const int64_t depth = test.number(1, 40);
    const int64_t columns = test.number(1, 20);
    const int64_t groups = is_conv && test.chance(0.3) ? columns : 1;
    const Shape shape = is_conv ? Shape{1, groups > 1 ? groups : depth, 5, 6} : Shape{2, 3, depth};
    std::vector<ValueId> x = graph.op({.type = "DynamicQuantizeLinear"}, {test.input(shape)}, 3);
    if (test.chance(0.3)) {
      x[0] = test.given(test.levels(shape, QuantParams::of(DType::Int8)));
      x[2] = test.chance(0.5) ? test.given(Tensor::scalar(int8_t{-7})) : kNone;
    }
    const auto grid = QuantParams::of(test.pick<DType>({DType::Int8, DType::UInt8}));
    const Shape weights = is_conv ? Shape{columns, shape[1] / groups, 3, 3} : Shape{depth, columns};
    const ValueId w = graph.constant(test.levels(weights, grid));
    const ValueId zeros = test.chance(0.5) ? graph.constant(test.levels({columns}, grid)) : kNone;
    const ValueId sums = is_conv ? graph.op("ConvInteger", {x[0], w, x[2], zeros},
                                            {{"group", groups}, {"pads", Shape{1, 1, 1, 1}}})
                                 : graph.op("MatMulInteger", {x[0], w, x[2], zeros});
    const Graph whole =
        graph.finish({graph.op("Cast", {sums}, {{"to", static_cast<int64_t>(DType::Float32)}})});
    EXPECT_TRUE(have_same_bits(expect_exact(whole, test.inputs), interpret(whole, test.inputs)[0]));
    EXPECT_THAT(kernels_of(whole, test.inputs), Contains(StartsWith("integer")));
  }
}

TEST(Integers, LiteralPairsGiveWhatThePlainOperatorsDo) {
  for (unsigned seed = 0; seed < cases_of(40); ++seed) {
    QuantizedCase test(seed);
    QuantParams grid = test.grid(4);
    grid.scale = seed % 2 == 0 ? 0.25F : grid.scale;
    Tensor x = test.values({37, 29}, 3);
    const std::vector<float> awkward = {0.125F, 0.375F, -0.125F, -0.0F, NAN, INFINITY, -1e30F};
    std::copy(awkward.begin(), awkward.end(), x.mutable_values<float>().begin());
    for (float& near_tie : x.mutable_values<float>().last(900)) {
      const int64_t steps = test.number(grid.least, grid.most) - grid.zero_point;
      near_tie = (static_cast<float>(steps) + 0.5F) * grid.scale;
      near_tie = std::nextafter(near_tie, near_tie * static_cast<float>(test.number(0, 2)));
    }
    const ValueId levels = test.quantize(test.graph.op("Transpose", {test.given(x)}), grid);
    const Graph graph = test.graph.finish({levels, test.dequantize(levels, grid)});
    const Tensors expected = interpret(graph, test.inputs);
    for_each_target([&] {
      ThreadPool pool(1);
      const Engine engine(graph, {.integers = false, .backend = tested_backend()});
      const Tensors actual = Context(engine, pool).run(test.inputs);
      EXPECT_TRUE(have_same_bits(expected[0], actual[0]) && have_same_bits(expected[1], actual[1]));
    });
  }
}

Graph two_layers(QuantizedCase& test) {
  GraphBuilder& graph = test.graph;
  const auto grid = QuantParams::of(DType::UInt8, 0.02F, 9);
  const auto layer = [&](ValueId x) {
    const auto weights = QuantParams::of(DType::Int8, 0.001F);
    const ValueId levels = graph.constant(test.levels({32, 32}, weights));
    return graph.op("MatMul", {x, test.dequantize(levels, weights)});
  };
  const ValueId hidden = graph.op("Relu", {layer(test.activation({4, 32}, grid))});
  return graph.finish({layer(test.dequantize(test.quantize(hidden, grid), grid))});
}

TEST(Integers, ObserverSeesActivationsAndFloatResults) {
  QuantizedCase test(0);
  const Graph graph = two_layers(test);
  EXPECT_THAT(kernels_of(graph, test.inputs), Each(StartsWith("integer")));
  ThreadPool pool(1);
  TypeRecorder grouped;
  const Engine engine(graph);
  Context(engine, pool).run(test.inputs, &grouped);
  EXPECT_THAT(grouped.types,
              ElementsAre("DequantizeLinear", "QuantizeLinear", "DequantizeLinear", "MatMul"));

  TypeRecorder literal;
  const Engine as_written(graph, {.integers = false});
  Context(as_written, pool).run(test.inputs, &literal);
  EXPECT_EQ(literal.types.size(), graph.nodes().size());
}

TEST(Integers, EnginesShareTheirWeights) {
  QuantizedCase test(0);
  const Graph graph = two_layers(test);
  ThreadPool pool(1);
  for (const bool integers : {true, false}) {
    const auto cache = make_weight_cache();
    const auto bytes_after_run = [&] {
      const Engine engine(graph, {.weights = cache, .integers = integers});
      Context(engine, pool).run(test.inputs);
      return cache->bytes();
    };
    const size_t bytes = bytes_after_run();
    EXPECT_GT(bytes, 0U);
    EXPECT_EQ(bytes_after_run(), bytes);
    EXPECT_LT(bytes, 2 * 32 * 32 * sizeof(float)) << "a product's weights stay narrow";
  }
}

}  // namespace
}  // namespace plumb::testing
