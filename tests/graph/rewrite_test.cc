#include "graph/rewrite.h"

#include <gtest/gtest.h>

#include "helpers/expect_error.h"
#include "helpers/graph_builder.h"
#include "ops/evaluate.h"
#include "ops/registry.h"

namespace plumb {
namespace {

using ::testing::ElementsAre;
using testing::fails_saying;
using testing::GraphBuilder;
using ::testing::IsEmpty;

std::vector<std::string> node_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes()) {
    names.push_back(node.name);
  }
  return names;
}

Node unary(const std::string& type, ValueId input, ValueId output) {
  return {.op = make_op({.type = type}), .inputs = {input}, .outputs = {output}};
}

/// Relu_2(Neg_1(Add_0(x, bias))) and Mul_3(y, y).
class RewriteTest : public ::testing::Test {
 protected:
  GraphBuilder net;
  const ValueId x = net.input("x", {2});
  const ValueId y = net.input("y", {2});
  const ValueId bias = net.weights({2});
  const ValueId sum = net.op("Add", {x, bias});
  const ValueId negated = net.op("Neg", {sum});
  const ValueId result = net.op("Relu", {negated});
  const ValueId square = net.op("Mul", {y, y});
  const Graph graph = net.finish({result, square});
};

TEST_F(RewriteTest, TheGraphKnowsWhoWritesAndReads) {
  EXPECT_EQ(graph.producer(negated), 1U);
  EXPECT_EQ(graph.producer(x), kNone);
  EXPECT_THAT(graph.consumers(y), ElementsAre(3));
  EXPECT_TRUE(graph.is_output(result));
  EXPECT_FALSE(graph.is_output(sum));
}

TEST_F(RewriteTest, LineageSurvivesMergingAndThenSplitting) {
  Rewrite merge(graph);
  merge.replace({1, 2}, {unary("Abs", sum, result)});
  const Graph merged = std::move(merge).finish();
  EXPECT_THAT(node_names(merged), ElementsAre("Add_0", "Neg_1_Abs", "Mul_3"));
  EXPECT_EQ(merged.find_value("Neg_1"), kNone);

  Rewrite split(merged);
  const ValueId middle = split.add_value("middle", DType::Float32);
  split.replace({1}, {unary("Neg", sum, middle), unary("Neg", middle, result)});
  const Graph twice = std::move(split).finish();
  EXPECT_THAT(twice.node(1).sources, ElementsAre("Neg_1", "Relu_2"));
  EXPECT_THAT(twice.node(2).sources, ElementsAre("Neg_1", "Relu_2"));
  EXPECT_NE(twice.node(1).name, twice.node(2).name);
  EXPECT_EQ(twice.find_value("Relu_2"), result);
  EXPECT_EQ(twice.value(result).source, "Relu_2");
  EXPECT_EQ(twice.value(middle).source, "");
}

TEST_F(RewriteTest, ACopyKeepsItsTensorsIdentityAndItsCastHasNoSource) {
  Rewrite rewrite(graph);
  const ValueId half = rewrite.add_copy(result, DType::Float16);
  const OpPtr cast = make_op({.type = "Cast", .attributes = {{"to", int64_t{10}}}});
  rewrite.insert_before(graph.nodes().size(), {.op = cast, .inputs = {result}, .outputs = {half}});
  rewrite.set_outputs({half});
  const Graph edited = std::move(rewrite).finish();
  EXPECT_EQ(edited.value(half).source, "Relu_2");
  EXPECT_THAT(edited.node(edited.producer(half)).sources, IsEmpty());
}

TEST_F(RewriteTest, NewNamesNeverCollide) {
  Rewrite rewrite(graph);
  EXPECT_EQ(rewrite.value(rewrite.add_value("x", DType::Float32)).name, "x_2");
  EXPECT_EQ(rewrite.value(rewrite.add_value("x", DType::Float32)).name, "x_3");
}

TEST_F(RewriteTest, WhatNoOutputNeedsIsReleasedAndTheOldGraphIsUntouched) {
  Rewrite rewrite(graph);
  rewrite.set_constant(negated, Tensor::vector<float>({1, 2}));
  rewrite.remove(1);
  const Graph folded = std::move(rewrite).finish();
  EXPECT_THAT(node_names(folded), ElementsAre("Relu_2", "Mul_3"));
  EXPECT_FALSE(folded.constant(bias));
  EXPECT_TRUE(graph.constant(bias));
  EXPECT_FALSE(graph.constant(negated));
}

TEST_F(RewriteTest, ABrokenResultIsRefused) {
  Rewrite dangling(graph);
  dangling.remove(1);
  EXPECT_THAT([&] { std::move(dangling).finish(); }, fails_saying("reads tensor 'Neg_1'"));

  Rewrite mistyped(graph);
  mistyped.set_type(result, DType::Int32);
  EXPECT_THAT([&] { std::move(mistyped).finish(); }, fails_saying("is typed int32"));

  Rewrite twice(graph);
  twice.remove(3);
  EXPECT_THROW(twice.remove(3), std::logic_error);
}

TEST_F(RewriteTest, ExtractingKeepsOnlyWhatTheNamedTensorsNeed) {
  const Graph cut = extract_outputs(graph, {"Neg_1", "Add_0", "Neg_1"});
  EXPECT_THAT(node_names(cut), ElementsAre("Add_0", "Neg_1"));
  EXPECT_THAT(cut.inputs(), ElementsAre(x));
  EXPECT_THAT(cut.outputs(), ElementsAre(negated, sum));
  EXPECT_THAT([&] { extract_outputs(graph, {"z"}); }, fails_saying("no tensor named 'z'"));
}

TEST_F(RewriteTest, ExtractingMakesComputedValuesInputs) {
  Rewrite declaring(graph);
  declaring.set_declared(sum, DeclaredShape{{2}});
  const Graph cut = extract(std::move(declaring).finish(), {y, sum}, {result});
  EXPECT_THAT(node_names(cut), ElementsAre("Neg_1", "Relu_2"));
  EXPECT_THAT(cut.inputs(), ElementsAre(y, sum));
  EXPECT_EQ(cut.producer(sum), kNone);
  EXPECT_FALSE(cut.value(sum).declared);
  EXPECT_FALSE(cut.constant(bias));
  EXPECT_THAT(without_unused_inputs(cut).inputs(), ElementsAre(sum));
  EXPECT_THAT([&] { extract(graph, {y}, {result}); }, fails_saying("reads tensor 'x'"));
}

TEST_F(RewriteTest, MoreOutputsAreAddedOnce) {
  EXPECT_THAT(with_more_outputs(graph, {sum, kNone, result, sum}).outputs(),
              ElementsAre(result, square, sum));
}

TEST(Extract, KeepsANodeForItsResultsThatAreNotCut) {
  GraphBuilder net(13);
  const ValueId x = net.input("x", {2});
  const ValueIds halves = net.op({.type = "Split", .opset = 13}, {x}, 2);
  const ValueId difference = net.op("Sub", halves);
  const Graph cut = extract(net.finish({difference}), {x, halves[0]}, {difference});
  const Tensors results =
      interpret(cut, {Tensor::vector<float>({1, 2}), Tensor::vector<float>({10})});
  EXPECT_THAT(results[0].to_doubles(), ElementsAre(8));
}

}  // namespace
}  // namespace plumb
