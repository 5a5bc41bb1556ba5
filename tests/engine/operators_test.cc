// Every kernel against its plain operator, on odd shapes and strides.

#include <gtest/gtest.h>

#include <cmath>

#include "engine/random_case.h"
#include "engine/tested_device.h"
#include "kernels/thread_pool.h"
#include "ops/evaluate.h"

namespace plumb::testing {
namespace {

using Values = std::vector<ValueId>;

struct RandomWindow {
  Shape input;
  Shape kernel;
  Attributes attributes;
};

RandomWindow random_window(RandomCase& test, int64_t channels, bool is_pool) {
  const auto rank = test.pick<int64_t>({1, 2, 2, 2, 3});
  RandomWindow window{{test.number(1, 2), channels}};
  Shape strides;
  Shape dilations;
  Shape pads(2 * rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const bool is_last = axis == rank - 1;
    const auto kernel = is_last ? test.pick<int64_t>({1, 2, 3, 3, 3, 5, 7}) : test.number(1, 3);
    window.kernel.push_back(kernel);
    strides.push_back(test.pick<int64_t>({1, 1, 2, 2, 3}));
    dilations.push_back(test.chance(0.15) ? 2 : 1);
    const int64_t most_padding = is_pool || test.chance(0.8) ? kernel / 2 : kernel;
    pads[axis] = test.number(0, most_padding);
    pads[rank + axis] = test.number(0, most_padding);
    window.input.push_back((kernel - 1) * dilations.back() + test.number(1, is_last ? 20 : 3));
  }
  window.attributes = {{"kernel_shape", window.kernel},
                       {"strides", strides},
                       {"dilations", dilations},
                       {"pads", pads}};
  return window;
}

ValueId random_conv(RandomCase& test, int64_t groups, int64_t channels, int64_t filters,
                    DType accumulator = DType::Float32) {
  RandomWindow window = random_window(test, groups * channels, false);
  window.attributes.set("group", groups);
  Shape weights = {groups * filters, channels};
  weights.insert(weights.end(), window.kernel.begin(), window.kernel.end());
  Values inputs = {test.strided_input(window.input),
                   test.chance(0.8) ? test.weights(weights) : test.strided_input(weights)};
  if (test.chance(0.7)) {
    inputs.push_back(test.weights({groups * filters}));
  }
  return test.graph.op(
      {.type = "Conv", .attributes = window.attributes, .accumulator = accumulator}, inputs, 1)[0];
}

ValueId random_matmul(RandomCase& test, DType accumulator = DType::Float32) {
  const Shape batch = test.shape(test.number(0, 2), 3);
  const int64_t depth = test.number(1, 40);
  const auto operand = [&](const Shape& matrix) {
    if (test.chance(0.1)) {
      return Shape{depth};
    }
    Shape shape(batch.begin() + test.number(0, std::ssize(batch)), batch.end());
    for (int64_t& size : shape) {
      size = test.chance(0.3) ? 1 : size;
    }
    shape.insert(shape.end(), matrix.begin(), matrix.end());
    return shape;
  };
  const ValueId a = test.strided_input(operand({test.number(1, 20), depth}));
  const Shape right = operand({depth, test.number(1, 140)});
  const ValueId b = test.chance(0.5) ? test.weights(right) : test.strided_input(right);
  return test.graph.op({.type = "MatMul", .accumulator = accumulator}, {a, b}, 1)[0];
}

TEST(Kernels, MatMul) {
  for_random_cases(100, [](RandomCase& test) { return Values{random_matmul(test)}; });
}

TEST(Kernels, ProductsDeeperAndTallerThanTheCache) {
  for_random_cases(2, [](RandomCase& test) {
    GraphBuilder& graph = test.graph;
    const ValueId deep = graph.op("MatMul", {test.input({7, 33000}), test.weights({33000, 3})});
    const ValueId wide = graph.op("MatMul", {test.input({9, 1500}), test.weights({1500, 130})});
    const ValueId tall = graph.op("MatMul", {test.input({1100, 9}), test.weights({9, 70})});
    const ValueId conv =
        graph.op("Conv", {test.input({1, 700, 3, 4}), test.weights({65, 700, 3, 3})},
                 {{"pads", Shape{1, 1, 1, 1}}});
    return Values{deep, graph.op("Relu", {graph.op("Add", {wide, test.weights({130})})}), tall,
                  conv};
  });
}

TEST(Kernels, DenseAndGroupedConv) {
  for_random_cases(100, [](RandomCase& test) {
    const auto groups = test.pick<int64_t>({1, 1, 1, 2, 3});
    return Values{random_conv(test, groups, test.number(1, 14), test.number(1, 70 / groups))};
  });
}

TEST(Kernels, ConvInGroupsNarrowerThanAVector) {
  for_random_cases(50, [](RandomCase& test) {
    const auto size = test.pick<int64_t>({2, 4, 8});
    return Values{random_conv(test, test.number(2, 80 / size), size, size)};
  });
}

TEST(Kernels, DepthwiseConv) {
  for_random_cases(150, [](RandomCase& test) {
    return Values{random_conv(test, test.number(2, 70), 1, test.chance(0.15) ? 2 : 1)};
  });
}

TEST(Kernels, DepthwiseConvWhosePixelsCompeteForTheCache) {
  for_random_cases(8, [](RandomCase& test) {
    const Shape image = {1, 256, 3, test.number(5, 18)};
    return Values{test.graph.op(
        "Conv", {test.input(image), test.weights({256, 1, 3, 3}), test.weights({256})},
        {{"pads", Shape{1, 1, 1, 1}},
         {"strides", Shape(2, test.number(1, 2))},
         {"group", image[1]}})};
  });
}

TEST(Kernels, PaddingTimesAnInfiniteWeightIsNaN) {
  for (const int64_t groups : {1, 16}) {
    RandomCase test(0, DType::Float32, false);
    Tensor weights(DType::Float32, {16, 16 / groups, 3, 3});
    weights.mutable_values<float>()[0] = INFINITY;
    const ValueId y =
        test.graph.op("Conv", {test.input({1, 16, 9, 9}), test.graph.constant(weights)},
                      {{"pads", Shape{1, 1, 1, 1}}, {"group", groups}});
    expect_faithful(test.graph.finish({y}), test.inputs);
  }
}

TEST(Kernels, HalfAccumulatorsGiveThePlainBits) {
  ThreadPool pool(2);
  for (unsigned seed = 0; seed < cases_of(30); ++seed) {
    RandomCase test(seed, DType::Float16, seed % 4 == 3);
    const Graph graph = test.graph.finish({random_matmul(test, DType::Float16),
                                           random_conv(test, 1, 11, 19, DType::Float16),
                                           random_conv(test, 19, 1, 1, DType::Float16)});
    const Tensors expected = interpret(graph, test.inputs);
    for_each_target([&] {
      const Engine engine(graph, {.backend = tested_backend()});
      const Tensors actual = Context(engine, pool).run(test.inputs);
      for (size_t i = 0; i < actual.size(); ++i) {
        EXPECT_TRUE(have_same_bits(expected[i], actual[i])) << "seed " << seed;
      }
    });
  }
}

TEST(Kernels, Pools) {
  for_random_cases(100, [](RandomCase& test) {
    RandomWindow window = random_window(test, test.number(1, 70), true);
    const ValueId x = test.strided_input(window.input);
    window.attributes.set("ceil_mode", test.number(0, 1));
    const ValueId largest = test.graph.op("MaxPool", {x}, window.attributes);
    window.attributes.set("count_include_pad", test.number(0, 1));
    return Values{largest, test.graph.op("AveragePool", {x}, window.attributes),
                  test.graph.op("GlobalAveragePool", {x}), test.graph.op("GlobalMaxPool", {x})};
  });
}

TEST(Kernels, Reductions) {
  for_random_cases(150, [](RandomCase& test) {
    const bool is_long = test.chance(0.1);
    const Shape shape =
        is_long ? test.pick<Shape>({{2, 9001}, {700, 19}}) : test.shape(test.number(1, 4), 21);
    Shape axes = test.permutation(shape.size());
    axes.resize(test.number(1, std::ssize(shape)));
    const auto type = test.pick<std::string>({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin",
                                              "ReduceL1", "ReduceL2", "ReduceSumSquare"});
    return Values{test.graph.op(type, {test.strided_input(shape), test.graph.integers(axes)},
                                {{"keepdims", test.number(0, 1)}})};
  });
}

TEST(Kernels, SoftmaxAndLayerNormalization) {
  for_random_cases(100, [](RandomCase& test) {
    const Shape shape = test.chance(0.05) ? Shape{2, 5003} : test.shape(test.number(1, 3), 50);
    const int64_t axis = test.number(0, std::ssize(shape) - 1);
    const ValueId x = test.strided_input(shape);
    const Shape row(shape.begin() + test.number(axis, std::ssize(shape)), shape.end());
    const ValueId bias = test.chance(0.7) ? test.weights(row) : kNone;
    return Values{test.graph.op("Softmax", {x}, {{"axis", axis}}),
                  test.graph.op("LogSoftmax", {x}, {{"axis", axis}}),
                  test.graph.op("LayerNormalization", {x, test.weights(row), bias},
                                {{"axis", axis}, {"epsilon", 0.01F}})};
  });
}

TEST(Kernels, ArgMaxAndArgMin) {
  for_random_cases(100, [](RandomCase& test) {
    const Shape shape = test.shape(test.number(1, 4), 40);
    // Rounding makes ties, and zeros of both signs.
    const ValueId x = test.graph.op("Round", {test.strided_input(shape)});
    return Values{test.graph.op(test.chance(0.5) ? "ArgMax" : "ArgMin", {x},
                                {{"axis", test.number(0, std::ssize(shape) - 1)},
                                 {"keepdims", test.number(0, 1)},
                                 {"select_last_index", test.number(0, 1)}})};
  });
}

TEST(Kernels, Resize) {
  for_random_cases(60, [](RandomCase& test) {
    const Shape shape = {test.number(1, 2), test.number(1, 20), test.number(1, 7),
                         test.number(1, 7)};
    const ValueId sizes =
        test.graph.integers({shape[0], shape[1], test.number(1, 12), test.number(1, 12)});
    return Values{
        test.graph.op("Resize", {test.strided_input(shape), kNone, kNone, sizes},
                      {{"mode", test.pick<std::string>({"nearest", "linear", "cubic"})}})};
  });
}

TEST(Kernels, FunctionsOfOneInput) {
  for_random_cases(10, [](RandomCase& test) {
    const ValueId x =
        test.graph.op("Mul", {test.strided_input({3, test.number(1, 200)}), test.scalar(3)});
    Values outputs = {test.graph.op("Gelu", {x}, {{"approximate", std::string("tanh")}}),
                      test.graph.op("Clip", {x, test.scalar(-1), test.input(Shape{})}),
                      test.graph.op("Clip", {x, kNone, test.scalar(1)})};
    for (const char* type : {"Abs",        "Atan",        "Ceil",      "Cos",
                             "Elu",        "Erf",         "Exp",       "Floor",
                             "Gelu",       "HardSigmoid", "HardSwish", "IsInf",
                             "IsNaN",      "Round",       "Sign",      "ThresholdedRelu",
                             "LeakyRelu",  "Log",         "Mish",      "Neg",
                             "Reciprocal", "Relu",        "Selu",      "Sigmoid",
                             "Sin",        "Softplus",    "Softsign",  "Sqrt",
                             "Swish",      "Tanh"}) {
      outputs.push_back(test.graph.op(type, {x}));
    }
    for (const float exponent : {1.0F, 2.0F, 3.0F, 4.0F, -1.0F, -2.0F, 0.5F, -0.5F, 0.75F, 2.2F}) {
      outputs.push_back(test.graph.op("Pow", {x, test.scalar(exponent)}));
    }
    for (const DType type : {DType::Float32, DType::Float16, DType::BFloat16, DType::Bool,
                             DType::UInt8, DType::Int64, DType::Float64}) {
      const ValueId cast = test.graph.op("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
      outputs.push_back(test.graph.op("Cast", {cast}, {{"to", static_cast<int64_t>(test.dtype)}}));
    }
    return outputs;
  });
}

TEST(Kernels, FunctionsThatBroadcast) {
  for_random_cases(60, [](RandomCase& test) {
    const Shape shape = test.chance(0.05) ? Shape{2, 4500} : test.shape(test.number(0, 3), 35);
    const auto operand = [&] {
      Shape part(shape.begin() + test.number(0, std::ssize(shape)), shape.end());
      for (int64_t& size : part) {
        size = test.chance(0.3) ? 1 : size;
      }
      return test.chance(0.3) ? test.weights(part) : test.strided_input(part);
    };
    GraphBuilder& graph = test.graph;
    const ValueId x = test.strided_input(shape);
    const auto compare = [&] {
      return graph.op(
          test.pick<std::string>({"Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual"}),
          {operand(), test.chance(0.5) ? x : operand()});
    };
    const ValueId mask = graph.op(test.pick<std::string>({"And", "Or", "Xor"}),
                                  {compare(), graph.op("Not", {compare()})});
    return Values{
        graph.op(test.pick<std::string>({"Add", "Sub", "Mul", "Div", "PRelu"}), {x, operand()}),
        graph.op(test.pick<std::string>({"Min", "Max", "Sum"}), {operand(), x, operand()}),
        graph.op("Where", {mask, x, operand()}), compare()};
  });
}

TEST(Kernels, IntegersAreComparedAndConvertedExactly) {
  constexpr int64_t kEdge = int64_t{1} << 24;
  const Tensor integers =
      Tensor::vector<int64_t>({0, 1, -1, 2, 3, 255, 65519, 65520, kEdge - 1, kEdge, kEdge + 1,
                               -kEdge + 1, -kEdge, -kEdge - 1, kEdge + 65537, 7, 8, 9, INT32_MAX});
  for (const DType type : {DType::Int64, DType::Int32, DType::UInt8}) {
    RandomCase test(0, DType::Float32, false);
    const ValueId x = test.given(integers.converted(type));
    Values outputs;
    for (const int64_t bound : {int64_t{2}, kEdge - 1, kEdge, -kEdge}) {
      const ValueId other =
          test.graph.constant(Tensor::of<int64_t>({2, 1}, {bound, 0}).converted(type));
      for (const char* comparison : {"Equal", "Less", "GreaterOrEqual"}) {
        outputs.push_back(test.graph.op(comparison, {x, other}));
      }
    }
    for (const DType to : {DType::Float32, DType::Float16, DType::BFloat16, DType::Bool}) {
      outputs.push_back(test.graph.op("Cast", {x}, {{"to", static_cast<int64_t>(to)}}));
    }
    expect_faithful(test.graph.finish(outputs), test.inputs);
  }
}

TEST(Kernels, Copies) {
  for_random_cases(80, [](RandomCase& test) {
    const Shape shape = test.pick<Shape>(
        {test.shape(5, 6), test.shape(3, 30), {1, 3, 9, 23}, {test.number(60, 70), 150}});
    const auto type =
        test.pick<DType>({test.dtype, test.dtype, DType::Int8, DType::Int16, DType::Int64});
    const ValueId x = test.given(test.values(shape, 50).converted(type));
    return Values{test.graph.op("Transpose", {x}, {{"perm", test.permutation(shape.size())}})};
  });
}

}  // namespace
}  // namespace plumb::testing
