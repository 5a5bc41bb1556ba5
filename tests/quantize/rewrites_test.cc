// Each rewrite that the quantizer makes of a float graph, against the plain operators.

#include <gmock/gmock.h>

#include <cmath>

#include "helpers/graph_builder.h"
#include "helpers/small_images.h"
#include "kernels/thread_pool.h"
#include "ops/evaluate.h"
#include "quantize/layout.h"
#include "quantize/split_concat.h"

namespace plumb {
namespace {

using testing::conv;
using testing::difference;
using testing::GraphBuilder;
using testing::input_shape;
using testing::Noise;

TEST(SplitConcat, ComputesTheSameWithoutIt) {
  GraphBuilder net;
  const ValueId x = net.input("x", input_shape());
  const ValueId joined =
      net.op("Concat", {x, conv(net, x), net.op("Relu", {x})}, {{"axis", int64_t{1}}});
  const Graph graph = net.finish({conv(net, joined, 6)});
  ThreadPool pool(1);
  const Noise samples;
  Workspace workspace(graph, samples, pool);
  RangeStatistics shapes;
  shapes.run(workspace, graph, {0});
  const Graph split = split_concat(graph, joined, shapes).value_or(graph);
  EXPECT_EQ(split.producer(joined), kNone);
  EXPECT_LT(difference(graph, split), 1e-5);
}

TEST(Layout, RoundsOnlyWhatLiesBetweenLayers) {
  GraphBuilder net;
  const ValueId x = net.input("x", input_shape());
  const ValueId sums = conv(net, x);
  const ValueId rectified = net.op("Relu", {sums});
  const ValueId last = conv(net, rectified);
  const Graph graph = net.finish({net.op("Softmax", {last})});
  const Layout layout = find_layout(graph, {});
  EXPECT_NE(layout.tensor_of[x], kNone);
  EXPECT_EQ(layout.tensor_of[sums], kNone);
  EXPECT_NE(layout.tensor_of[rectified], kNone);
  EXPECT_EQ(layout.tensor_of[last], kNone);
  EXPECT_NE(find_layout(graph, {.quantize_all = true}).tensor_of[last], kNone);
}

}  // namespace
}  // namespace plumb
