#include "graph/match.h"

#include <gtest/gtest.h>

#include "helpers/graph_builder.h"

namespace plumb::testing {
namespace {

/// Relu(Add(MatMul(x, weights), bias)), read twice by a Mul and once by a Neg. The sum is an
/// output.
class MatchTest : public ::testing::Test {
 protected:
  GraphBuilder net;
  const ValueId x = net.input("x", {1, 2});
  const ValueId product = net.op("MatMul", {x, net.weights({2, 3})});
  const ValueId sum = net.op("Add", {product, net.weights({3})});
  const ValueId positive = net.op("Relu", {sum});
  const ValueId square = net.op("Mul", {positive, positive});
  const ValueId negated = net.op("Neg", {positive});
  const ValueId twice = net.op("Add", {square, square});
  const Graph graph = net.finish({sum, negated, twice});
};

TEST_F(MatchTest, ASoleConsumerSharesItsValueWithNoNodeOrOutput) {
  EXPECT_EQ(graph.sole_consumer(product), graph.producer(sum));
  EXPECT_EQ(graph.sole_consumer(square), graph.producer(twice));
  EXPECT_EQ(graph.sole_consumer(sum), kNone);
  EXPECT_EQ(graph.sole_consumer(positive), kNone);
  EXPECT_EQ(graph.sole_consumer(twice), kNone);
  EXPECT_EQ(NodeMatch::fusable_producer(graph, product).id(), graph.producer(product));
  EXPECT_FALSE(NodeMatch::fusable_producer(graph, sum));
}

TEST_F(MatchTest, FollowsAChainOfNodes) {
  const NodeMatch add = NodeMatch::producer(graph, positive).is("Relu").input_producer(0);
  EXPECT_EQ(add.id(), NodeMatch::sole_consumer(graph, product).is_any({"Sub", "Add"}).id());
  EXPECT_EQ(add.constant(1).shape(), Shape{3});
  const NodeMatch layer = add.input_producer(0).where(is_layer);
  ASSERT_TRUE(layer);
  EXPECT_EQ(graph.weights(*layer).shape(), (Shape{2, 3}));
  EXPECT_FALSE(graph.weights(*add));
}

TEST_F(MatchTest, EveryStepFromNoMatchGivesNone) {
  const NodeMatch none = NodeMatch::producer(graph, positive).is("Tanh");
  EXPECT_FALSE(none.input_producer(0).is("Add"));
  EXPECT_EQ(none.input(0), kNone);
  EXPECT_FALSE(none.constant(1));
  EXPECT_FALSE(NodeMatch::producer(graph, x));
  EXPECT_FALSE(NodeMatch::sole_consumer(graph, kNone));
  EXPECT_FALSE(NodeMatch::producer(graph, positive).input_producer(1));
  EXPECT_FALSE(NodeMatch::producer(graph, positive).has(&Traits::normalizes));
}

}  // namespace
}  // namespace plumb::testing
