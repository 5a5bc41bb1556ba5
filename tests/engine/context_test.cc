// Running: inputs, plans for changing shapes, segments, bodies and the observer.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/random_case.h"
#include "kernels/thread_pool.h"
#include "ops/evaluate.h"
#include "support/error.h"

namespace plumb::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class CallbackObserver final : public Observer {
 public:
  using Callback = std::function<void(const Node&, std::span<Observed>)>;

  explicit CallbackObserver(Callback callback) : callback_(std::move(callback)) {}

  void after_node(const Graph& /*graph*/, const Node& node, std::span<Observed> results) override {
    callback_(node, results);
  }

 private:
  Callback callback_;
};

class Running : public ::testing::Test {
 protected:
  void expect_as_interpreted(const Engine& engine, Context& context, const Tensors& inputs) {
    const Tensors expected = interpret(engine.graph(), inputs);
    const Tensors& actual = context.run(inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(have_same_bits(expected[i], actual[i])) << "output " << i;
    }
  }

  GraphBuilder graph;
  ThreadPool pool{2};
  std::mt19937 random{1};
};

TEST_F(Running, NamesAnInputThatDoesNotFit) {
  const Engine engine(graph.finish({graph.op("Relu", {graph.input("image", {-1, 3})})}));
  Context context(engine, pool);
  EXPECT_THAT(
      [&] {
        context.run({Tensor(DType::Float16, {2, 3})});
      },
      ThrowsMessage<Error>(AllOf(HasSubstr("'image'"), HasSubstr("float16"))));
  EXPECT_THAT(
      [&] {
        context.run({Tensor(DType::Float32, {2, 4})});
      },
      ThrowsMessage<Error>(AllOf(HasSubstr("'image'"), HasSubstr("2x4"))));
  EXPECT_THROW(context.run({}), Error);
}

TEST_F(Running, NamesTheNodeThatFailsAndCarriesOn) {
  const ValueId sum = graph.op("Add", {graph.input("x", {-1}), graph.weights({3})});
  const Engine engine(
      graph.finish({graph.op("Gather", {sum, graph.input("i", {}, DType::Int64)})}));
  Context context(engine, pool);
  const auto inputs = [&](int64_t length, int64_t index) {
    return Tensors{random_tensor({length}, random), Tensor::scalar(index)};
  };
  EXPECT_THAT([&] { context.run(inputs(4, 0)); }, ThrowsMessage<Error>(HasSubstr("'Add_0'")));
  EXPECT_THAT([&] { context.run(inputs(3, 9)); }, ThrowsMessage<Error>(HasSubstr("'Gather_1'")));
  expect_as_interpreted(engine, context, inputs(3, 2));
}

TEST_F(Running, PlansForMoreShapesThanItKeeps) {
  const ValueId x = graph.input("x", {-1, 6});
  const ValueId flat = graph.op("Reshape", {graph.op("Transpose", {x}), graph.op("Shape", {x})});
  const Engine engine(graph.finish({graph.op("Mul", {flat, x}), flat, x, graph.op("Shape", {x})}));
  Context context(engine, pool);
  for (int64_t i = 0; i < 60; ++i) {
    expect_as_interpreted(engine, context, {random_tensor({1 + i * 7 % 23, 6}, random)});
  }
}

TEST_F(Running, PlansAgainWhenAShapeInputChanges) {
  const ValueId end = graph.op("Abs", {graph.input("end", {1}, DType::Int64)});
  const ValueId x = graph.op("Neg", {graph.input("x", {9}, DType::Float16)});
  const Engine engine(
      graph.finish({graph.op("Relu", {graph.op("Slice", {x, graph.integers({0}), end})})}));
  Context context(engine, pool);
  for (const int64_t length : {3, -5, 0, 3, 100}) {
    expect_as_interpreted(
        engine, context,
        {Tensor::vector<int64_t>({length}), random_tensor({9}, random).converted(DType::Float16)});
  }
}

TEST_F(Running, FollowsShapesThatDependOnData) {
  const ValueId x = graph.input("x", {5});
  const ValueId places = graph.op("NonZero", {graph.op("Relu", {x})});
  const ValueId picked = graph.op("Gather", {x, places});
  const Engine engine(graph.finish(
      {graph.op("Concat", {picked, graph.op("Neg", {picked})}, {{"axis", int64_t{1}}})}));
  Context context(engine, pool);
  expect_as_interpreted(engine, context, {Tensor(DType::Float32, {5})});
  for (int i = 0; i < 10; ++i) {
    expect_as_interpreted(engine, context, {random_tensor({5}, random)});
  }
}

TEST_F(Running, RunsAndObservesALoopsBody) {
  GraphBuilder body;
  body.input("iteration", {}, DType::Int64);
  const ValueId goes_on = body.input("goes on", {}, DType::Bool);
  const ValueId state = body.input("state", {2});
  const ValueId doubled = body.op("Add", {state, state});
  const GraphPtr steps = std::make_shared<const Graph>(body.finish({goes_on, doubled, doubled}));
  const std::vector<ValueId> outputs =
      graph.op({.type = "Loop", .attributes = {{"body", steps}}},
               {graph.constant(Tensor::scalar<int64_t>(3)), kNone, graph.input("x", {2})}, 2);
  const Engine engine(graph.finish(outputs));
  Context context(engine, pool);

  std::vector<std::string> seen;
  CallbackObserver observer(
      [&](const Node& node, auto /*results*/) { seen.push_back(node.op->type()); });
  const Tensors& results = context.run({Tensor::vector<float>({1, 3})}, &observer);
  EXPECT_THAT(results[1].to_doubles(), ElementsAre(2, 6, 4, 12, 8, 24));
  EXPECT_THAT(seen, ElementsAre("Add", "Add", "Add", "Loop"));
}

TEST_F(Running, TakesItsOwnOutputsAsInputs) {
  const ValueId x = graph.input("x", {2, 2});
  const Engine engine(graph.finish({graph.op("Transpose", {x})}));
  Context context(engine, pool);
  const Tensors& once = context.run({Tensor::of<float>({2, 2}, {1, 2, 3, 4})});
  EXPECT_THAT(context.run(once)[0].to_doubles(), ElementsAre(1, 2, 3, 4));
}

TEST_F(Running, WhatAnObserverWritesReachesOnlyLaterReaders) {
  const ValueId x = graph.op("Transpose", {graph.input("x", {2, 2})});
  const ValueId flat = graph.op("Flatten", {x}, {{"axis", int64_t{0}}});
  const ValueId same = graph.op("Identity", {x});
  const Engine engine(graph.finish({graph.op("Neg", {flat}), graph.op("Neg", {same}),
                                    graph.op("Reshape", {x, graph.integers({4})})}));
  CallbackObserver observer([](const Node& node, std::span<Observed> results) {
    if (node.op->is("Flatten") || node.op->is("Identity")) {
      results[0].stored.mutable_values<float>()[0] = 9;
    }
  });
  const Tensor input = Tensor::of<float>({2, 2}, {1, 2, 3, 4});
  const Tensors outputs = Context(engine, pool).run({input}, &observer);
  EXPECT_THAT(outputs[0].to_doubles(), ElementsAre(-9, -3, -2, -4));
  EXPECT_THAT(outputs[1].to_doubles(), ElementsAre(-9, -3, -2, -4));
  EXPECT_THAT(outputs[2].to_doubles(), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(input.to_doubles(), ElementsAre(1, 2, 3, 4));
}

TEST_F(Running, FoldsWhatItComputesFromLargeConstants) {
  const ValueId table = graph.op("Cast", {graph.weights({30, 40})}, {{"to", int64_t{10}}});
  const ValueId rows = graph.op(
      "Slice", {graph.op("Transpose", {table}), graph.integers({3}), graph.integers({23})});
  const ValueId folded = graph.op("Abs", {graph.op("Flatten", {rows}, {{"axis", int64_t{0}}})});
  const ValueId x = graph.input("x", {1, 600}, DType::Float16);
  const Engine engine(graph.finish({graph.op("Add", {x, folded}), rows}));
  const Tensors inputs = {random_tensor({1, 600}, random).converted(DType::Float16)};
  Context context(engine, pool);
  expect_as_interpreted(engine, context, inputs);
  expect_faithful(engine.graph(), inputs);
  EXPECT_THAT(kernels_of(engine.graph(), inputs), ElementsAre("widen", "pointwise", "narrow"));
}

TEST_F(Running, OptionsTurnOffFusionAndKernels) {
  const ValueId product = graph.op("MatMul", {graph.input("x", {3, 5}), graph.weights({5, 4})});
  const Graph model = graph.finish({graph.op("Relu", {product})});
  const Tensors inputs = {random_tensor({3, 5}, random)};
  const Engine unfused(model, {.fuse = false});
  const std::vector<StepProfile> steps = Context(unfused, pool).profile(inputs);
  ASSERT_EQ(steps.size(), 2);
  EXPECT_THAT(steps[0].nodes, ElementsAre("MatMul_0"));
  EXPECT_EQ(steps[0].macs, 60);

  const Engine plain(model, {.kernels = false});
  Context context(plain, pool);
  EXPECT_EQ(context.profile(inputs)[0].kernel, "plain MatMul");
  expect_as_interpreted(plain, context, inputs);
}

}  // namespace
}  // namespace plumb::testing
