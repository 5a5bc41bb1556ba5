#include "diagnose/runtimes/equivalents.h"

#include <gtest/gtest.h>

#include "helpers/graph_builder.h"
#include "measure/discrepancy.h"
#include "ops/evaluate.h"
#include "passes/raise_opset.h"

namespace plumb {
namespace {

using Integers = std::vector<int64_t>;
using testing::GraphBuilder;

struct OneNode {
  std::string method;
  std::function<ValueId(GraphBuilder&, ValueId)> add;
  Shape shape = {2, 3, 5, 6};
};

/// The graph with its last node rewritten by the first equivalent of that name that applies.
std::optional<Graph> rewritten(const Graph& graph, const Tensor& input, std::string_view method) {
  const ShapeWalk sample(graph, operands_of({input}));
  const ShapeWalk other(graph, guess_inputs(graph, 32));
  for (const Equivalent& equivalent : equivalents()) {
    Rewrite rewrite(graph);
    std::set<NodeId> replaced;
    Splice splice(graph, rewrite, replaced, {sample, other}, graph.nodes().size() - 1);
    if (equivalent.method == method && equivalent.write(splice)) {
      return raise_opset(std::move(rewrite).finish(), graph.opset());
    }
  }
  return std::nullopt;
}

OneNode plain(std::string method, const std::string& type, const Attributes& attributes = {}) {
  return {std::move(method),
          [=](GraphBuilder& b, ValueId x) { return b.op(type, {x}, attributes); }};
}

OneNode resize(const std::string& mode, const std::string& coordinates) {
  return {"products", [=](GraphBuilder& b, ValueId x) {
            return b.op("Resize", {x, kNone, kNone, b.integers({2, 3, 8, 11})},
                        {{"mode", mode}, {"coordinate_transformation_mode", coordinates}});
          }};
}

std::vector<OneNode> cases() {
  const Attributes window = {{"kernel_shape", Integers{3, 2}},
                             {"strides", Integers{2, 1}},
                             {"pads", Integers{1, 0, 2, 1}}};
  const auto concat = [](GraphBuilder& b, ValueId x) {
    return b.op("Concat", {x, b.weights({2, 3, 1, 6})}, {{"axis", int64_t{-2}}});
  };
  return {
      {"channel-axis", concat},
      {"last-axis", concat},
      plain("last-axis", "LogSoftmax", {{"axis", int64_t{1}}}),
      plain("explicit-padding", "MaxPool", window),
      plain("explicit-padding", "AveragePool", window),
      {"explicit-padding",
       [](GraphBuilder& b, ValueId x) {
         return b.op("Conv", {x, b.weights({4, 3, 2, 3})},
                     {{"auto_pad", std::string("SAME_LOWER")}});
       }},
      resize("nearest", "asymmetric"),
      resize("linear", "half_pixel"),
      resize("cubic", "align_corners"),
      plain("spelled-out", "Softmax", {{"axis", int64_t{2}}}),
      plain("spelled-out", "GlobalAveragePool"),
      plain("spelled-out", "Relu"),
      plain("spelled-out", "LeakyRelu", {{"alpha", 1.5F}}),
      plain("spelled-out", "HardSigmoid"),
      plain("spelled-out", "HardSwish"),
      plain("spelled-out", "Mish"),
      plain("spelled-out", "Gelu"),
      {"spelled-out",
       [](GraphBuilder& b, ValueId x) {
         return b.op("Clip", {x, b.scalar(-0.5), b.scalar(1)});
       }},
      {"spelled-out",
       [](GraphBuilder& b, ValueId x) {
         return b.op("LayerNormalization", {x, b.weights({5, 6}), b.weights({5, 6})},
                     {{"axis", int64_t{2}}, {"epsilon", 0.1F}});
       }},
      {"spelled-out",
       [](GraphBuilder& b, ValueId x) {
         return b.op("Gemm", {x, b.weights({4, 3}), b.weights({4})},
                     {{"transB", int64_t{1}}, {"alpha", 2.F}, {"beta", 3.F}});
       },
       {2, 3}},
  };
}

TEST(Equivalents, ComputeWhatTheNodeDoes) {
  std::mt19937 random(1);
  for (const OneNode& each : cases()) {
    GraphBuilder builder;
    const Graph graph = builder.finish({each.add(builder, builder.input("x", each.shape))});
    SCOPED_TRACE(each.method + " of " + graph.nodes().back().name);
    const Tensor input = testing::random_tensor(each.shape, random, 3);
    const std::optional<Graph> other = rewritten(graph, input, each.method);
    ASSERT_TRUE(other);

    const Tensor expected = interpret(graph, {input})[0];
    const Tensor actual = interpret(*other, {input})[0];
    ASSERT_EQ(actual.shape(), expected.shape());
    Discrepancy error;
    error.add(expected.values<float>(), actual.values<float>());
    EXPECT_GT(error.sqnr_db(), 110);
  }
}

TEST(Equivalents, FixNoSizeThatTheModelLeavesOpen) {
  GraphBuilder b;
  const ValueId scales = b.constant(Tensor::vector<float>({1, 1, 2, 2}));
  const Graph graph = b.finish({b.op("Resize", {b.input("x", {1, 3, -1, -1}), kNone, scales})});
  EXPECT_FALSE(rewritten(graph, Tensor(DType::Float32, {1, 3, 4, 4}), "products"));
}

TEST(Equivalents, TakeNoTilingForUpsampling) {
  GraphBuilder b;
  const ValueId x = b.input("x", {1, 3, 4, 4});
  const Graph graph = b.finish({b.op("Concat", {x, x}, {{"axis", int64_t{2}}})});
  EXPECT_FALSE(rewritten(graph, Tensor(DType::Float32, {1, 3, 4, 4}), "resize"));
}

}  // namespace
}  // namespace plumb
