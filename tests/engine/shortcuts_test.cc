// What a run that is not observed leaves out or merges. The observed run is the comparator of its
// bits.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "engine/random_case.h"
#include "kernels/pointwise_program.h"
#include "kernels/thread_pool.h"
#include "ops/evaluate.h"

namespace plumb::testing {
namespace {

using ::testing::Contains;
using ::testing::DoubleNear;
using ::testing::Not;
using ::testing::Pointwise;
using Values = std::vector<ValueId>;

std::vector<std::string> kernels_for(RandomCase& test, const Values& outputs) {
  return kernels_of(test.graph.finish(outputs), test.inputs);
}

ValueId reshaped(RandomCase& test, ValueId x, const Shape& shape) {
  return test.graph.op("Reshape", {x, test.graph.integers(shape)});
}

ValueId transposed(RandomCase& test, ValueId x, const Shape& axes) {
  return test.graph.op("Transpose", {x}, {{"perm", axes}});
}

/// A scale, a mask and a guard against NaN, each perhaps, as exporters write them.
ValueId random_weights(RandomCase& test, ValueId scores, const Shape& shape) {
  GraphBuilder& graph = test.graph;
  if (test.chance(0.6)) {
    scores = graph.op(test.pick<std::string>({"Mul", "Div"}), {scores, test.scalar(0.7F)});
  }
  if (test.chance(0.6)) {
    const Shape mask = {shape[0], 1, test.chance(0.5) ? shape[2] : 1, shape[3]};
    if (test.chance(0.4)) {
      scores = reshaped(test, reshaped(test, scores, {-1, shape[2], shape[3]}), shape);
    }
    const ValueId bias = test.strided_input(mask);
    scores = test.chance(0.5) ? graph.op("Add", {scores, bias})
                              : graph.op("Where", {graph.op("Less", {bias, test.scalar(1)}), scores,
                                                   test.scalar(-INFINITY)});
  }
  const ValueId weights = graph.op("Softmax", {scores});
  return test.chance(0.3)
             ? graph.op("Where", {graph.op("IsNaN", {weights}), test.scalar(0), weights})
             : weights;
}

TEST(Shortcuts, Attention) {
  for_random_cases(40, [](RandomCase& test) {
    const int64_t batch = test.number(1, 2);
    const int64_t heads = test.number(1, 3);
    const int64_t key_heads = test.chance(0.2) ? 1 : heads;
    const auto queries = test.pick<int64_t>({1, 5, 17, 48, 53});
    const int64_t keys = queries < 9 && test.chance(0.3) ? 800 : test.number(1, 40);
    const int64_t depth = test.number(1, 6);
    const ValueId q = test.strided_input({batch, heads, queries, depth});
    const ValueId k = test.strided_input({batch, key_heads, depth, keys});
    const ValueId v = test.strided_input({batch, key_heads, keys, test.number(1, 18)});
    const ValueId weights =
        random_weights(test, test.graph.op("MatMul", {q, k}), {batch, heads, queries, keys});
    ValueId y = test.graph.op("MatMul", {weights, v});
    if (test.chance(0.3)) {
      y = test.graph.op("Mul", {y, test.input({heads, queries, 1})});
    }
    EXPECT_THAT(kernels_for(test, {y}), Contains("attention"));
    return Values{y};
  });
}

TEST(Shortcuts, AttentionWeightsThatAreReadElsewhereAreKept) {
  RandomCase test(0, DType::Float32, false);
  GraphBuilder& graph = test.graph;
  const auto weights = [&] {
    return graph.op("Softmax", {graph.op("MatMul", {test.input({9, 4}), test.input({4, 9})})});
  };
  const ValueId shown = weights();
  const ValueId squared = weights();
  const Values outputs = {shown, graph.op("MatMul", {shown, test.input({9, 5})}),
                          graph.op("MatMul", {squared, squared}),
                          graph.op("MatMul", {test.input({5, 9}), weights()})};
  EXPECT_THAT(kernels_for(test, outputs), Not(Contains("attention")));
  expect_faithful(graph.finish(outputs), test.inputs);
}

ValueId encoder(RandomCase& test, ValueId x, const Shape& shape) {
  GraphBuilder& graph = test.graph;
  const int64_t width = shape[2];
  const auto dense = [&](ValueId from) {
    return graph.op("Add", {graph.op("MatMul", {from, test.weights({width, width}, 0.3F)}),
                            test.weights({width})});
  };
  const auto heads = [&](const Shape& axes) {
    return transposed(test, reshaped(test, dense(x), {shape[0], shape[1], 2, width / 2}), axes);
  };
  const ValueId scores = graph.op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})});
  const ValueId weights = random_weights(test, scores, {shape[0], 2, shape[1], shape[1]});
  const ValueId mixed = graph.op("MatMul", {weights, heads({0, 2, 1, 3})});
  x = graph.op("Add", {x, dense(reshaped(test, transposed(test, mixed, {0, 2, 1, 3}), shape))});
  x = graph.op("Sub", {x, graph.op("ReduceMean", {x, graph.integers({-1})})});
  x = graph.op("Mul", {graph.op("Gelu", {dense(x)}), test.weights({shape[1], 1})});
  return graph.op("LayerNormalization", {x, test.weights({width})}, {{"epsilon", 0.01F}});
}

ValueId random_row(RandomCase& test, ValueId x, int64_t axis, int64_t length) {
  GraphBuilder& graph = test.graph;
  const int64_t index = test.number(0, length - 1);
  if (test.chance(0.5)) {
    const Tensor position = Tensor::scalar(test.chance(0.5) ? index : index - length);
    return graph.op("Gather", {x, graph.constant(position)}, {{"axis", axis}});
  }
  return graph.op(
      "Slice", {x, graph.integers({index}), graph.integers({index + 1}), graph.integers({axis})});
}

TEST(Shortcuts, OnlyRowsThatAreReadAreComputed) {
  for_random_cases(30, [](RandomCase& test) {
    const Shape shape = {test.number(1, 3), test.number(2, 9), 2 * test.number(1, 9)};
    const ValueId y = encoder(test, test.strided_input(shape), shape);
    Values outputs;
    for (int64_t count = test.chance(0.8) ? 1 : 2; count > 0; --count) {
      const auto axis = test.pick<int64_t>({0, 1, 1, 1, 2});
      outputs.push_back(random_row(test, y, axis, shape[axis]));
    }
    return outputs;
  });
}

TEST(Shortcuts, OneTokenOfAnEncoderNeedsOnlyTheKeysAndValuesOfTheRest) {
  RandomCase test(0, DType::Float32, false);
  const Shape shape = {1, 10, 8};
  const ValueId y = random_row(test, encoder(test, test.input(shape), shape), 1, 10);
  ThreadPool pool(1);
  const Engine engine(test.graph.finish({y}));
  int64_t macs = 0;
  for (const StepProfile& step : Context(engine, pool).profile(test.inputs)) {
    macs += step.macs;
  }
  EXPECT_EQ(macs, (2 * 10 + 3) * 8 * 8 + 2 * 10 * 8);
}

TEST(Shortcuts, OneRowHasTheBitsThatItHasAmongMany) {
  for_random_cases(30, [](RandomCase& test) {
    GraphBuilder& graph = test.graph;
    const int64_t batch = test.number(1, 3);
    const int64_t columns = test.number(1, 600);
    const int64_t depth = test.chance(0.1) ? 300 : test.number(1, 20);
    const Shape right = test.chance(0.5) ? Shape{depth, columns} : Shape{batch, depth, columns};
    ValueId y = graph.op("MatMul", {test.strided_input({batch, 2, depth}), test.weights(right)});
    for (const Shape& addend : {Shape{columns}, Shape{batch, 1, columns}}) {
      y = test.chance(0.6) ? graph.op("Add", {y, test.input(addend)}) : y;
    }
    y = graph.op(test.pick<std::string>({"Relu", "Tanh"}), {y});
    return Values{random_row(test, y, 1, 2)};
  });
}

TEST(Shortcuts, PartsOfAConcatMayBeReadAgain) {
  for_random_cases(40, [](RandomCase& test) {
    GraphBuilder& graph = test.graph;
    const int64_t axis = test.number(0, 1);
    Values parts;
    Values outputs;
    for (int i = 0; i < 8; ++i) {
      Shape shape = {3, 3};
      shape[axis] = test.number(0, 20);
      if (i < 2 || test.chance(0.4)) {
        parts.push_back(graph.op("Neg", {test.strided_input(shape)}));
      } else if (test.chance(0.3)) {
        parts.push_back(graph.op("Abs", {test.pick(parts)}));
      } else {
        parts.push_back(graph.op("Concat", {test.pick(parts), test.pick(parts)}, {{"axis", axis}}));
      }
      if (i == 7 || test.chance(0.3)) {
        outputs.push_back(parts.back());
      }
    }
    return outputs;
  });
}

TEST(Shortcuts, ProducersWriteIntoTheirConcat) {
  RandomCase test(0, DType::Float32, false);
  GraphBuilder& graph = test.graph;
  const auto part = [&](int64_t rows) {
    return graph.op("MatMul", {test.input({1, rows, 4}), test.weights({4, 6})});
  };
  const ValueId inner = graph.op("Concat", {part(3), part(5)}, {{"axis", int64_t{1}}});
  const ValueId outer = graph.op("Concat", {part(2), inner}, {{"axis", int64_t{1}}});
  EXPECT_THAT(kernels_for(test, {outer}), Not(Contains("copy")));
  expect_faithful(graph.finish({outer}), test.inputs);
}

ValueId random_branch(RandomCase& test, ValueId x, int64_t channels, int64_t filters) {
  GraphBuilder& graph = test.graph;
  const auto size = test.pick<int64_t>({1, 3});
  const int64_t groups = filters % 2 == 0 && channels % 2 == 0 && test.chance(0.3) ? 2 : 1;
  ValueId y = graph.op(
      "Conv",
      {x, test.weights({filters, channels / groups, size, size}, 0.2F), test.weights({filters})},
      {{"pads", Shape(4, size / 2)}, {"group", groups}});
  y = filters == channels ? graph.op("Add", {y, x}) : y;
  return graph.op(test.pick<std::string>({"Relu", "Swish"}), {y});
}

TEST(Shortcuts, ChannelsOfAConcat) {
  for_random_cases(20, [](RandomCase& test) {
    int64_t channels = 6;
    const ValueId image = test.input({test.number(1, 2), 6, test.number(1, 4), test.number(1, 7)});
    Values parts = {image};
    for (int i = 0; i < 3; ++i) {
      const int64_t filters = test.chance(0.4) ? channels : test.number(12, 36);
      parts.push_back(random_branch(test, parts.back(), channels, filters));
      channels = filters;
    }
    const Attributes axis = {{"axis", int64_t{1}}};
    const ValueId inner =
        test.graph.op("Concat", {test.pick(parts), test.pick(parts), parts[3]}, axis);
    const ValueId outer = test.graph.op("Concat", {test.pick(parts), inner}, axis);
    return test.chance(0.5) ? Values{outer} : Values{outer, inner, test.pick(parts)};
  });
}

TEST(Shortcuts, ConvolutionsWriteIntoTheirConcat) {
  RandomCase test(0, DType::Float32, false);
  GraphBuilder& graph = test.graph;
  const ValueId x = transposed(test, test.input({1, 16, 16, 32}), {0, 3, 1, 2});
  const auto branch = [&](int64_t size) {
    const ValueId weights = test.weights({32, 32, size, size}, 0.05F);
    return graph.op("Tanh", {graph.op("Conv", {x, weights}, {{"pads", Shape(4, size / 2)}})});
  };
  const ValueId joined = graph.op("Concat", {branch(1), branch(3)}, {{"axis", int64_t{1}}});
  const Graph finished = graph.finish({transposed(test, joined, {0, 2, 3, 1})});

  // With Winograd's method, if it pays here, the bits may differ from the plain operators'.
  ThreadPool pool(2);
  const Engine engine(finished);
  Context context(engine, pool);
  for (const StepProfile& step : context.profile(test.inputs)) {
    EXPECT_NE(step.kernel, "copy");
  }
  EXPECT_THAT(context.run(test.inputs)[0].to_doubles(),
              Pointwise(DoubleNear(1e-4), interpret(finished, test.inputs)[0].to_doubles()));
}

TEST(Shortcuts, GatesInAnySpelling) {
  for_random_cases(60, [](RandomCase& test) {
    GraphBuilder& graph = test.graph;
    const auto either_way = [&](const std::string& type, ValueId a, ValueId b) {
      return graph.op(type, test.chance(0.5) ? Values{a, b} : Values{b, a});
    };
    Values made = {test.strided_input({3, test.number(1, 40)})};
    const auto perhaps = [&](const std::string& type, ValueId x) {
      const ValueId number = test.scalar(test.pick<float>({0.5F, 1, 1.41F, -3, 0}));
      return made.emplace_back(test.chance(0.5) ? either_way(type, x, number) : x);
    };
    ValueId branch = perhaps(test.pick<std::string>({"Mul", "Div"}), made[0]);
    branch = graph.op(test.pick<std::string>({"Erf", "Tanh", "Sigmoid"}), {branch});
    branch = perhaps("Mul", perhaps("Add", branch));
    const ValueId value = perhaps("Mul", test.chance(0.8) ? made[0] : test.pick(made));
    const ValueId y = perhaps("Mul", perhaps("Mul", either_way("Mul", branch, value)));
    return Values{test.chance(0.3) ? graph.op("Sub", {y, test.pick(made)}) : y};
  });
}

TEST(Shortcuts, SpelledOutGeluIsOneInstruction) {
  PointwiseProgram program;
  const auto x = program.input(0);
  const auto erf =
      program.apply(Opcode::Erf, program.apply(Opcode::Div, x, program.constant(1.4F)));
  const auto raised = program.apply(Opcode::Add, erf, program.constant(1));
  program.finish(
      program.apply(Opcode::Mul, program.apply(Opcode::Mul, x, raised), program.constant(0.5F)));
  ASSERT_EQ(program.instructions().size(), 2);
  EXPECT_EQ(program.instructions()[1].opcode, Opcode::GatedErf);
}

}  // namespace
}  // namespace plumb::testing
