#include <gmock/gmock.h>

#include <cmath>

#include "helpers/small_images.h"
#include "targets/tidl/arithmetic.h"
#include "targets/tidl/folding.h"

namespace plumb {
namespace {

using testing::conv;
using testing::difference;
using testing::GraphBuilder;
using testing::input_shape;

Graph normalized_conv() {
  GraphBuilder net;
  const ValueId scaled = net.op("Mul", {net.weights({2, 1, 1}), net.input("x", input_shape())});
  const ValueId variance = net.constant(Tensor::vector<float>({0.5, 2}));
  const ValueId norm = net.op("BatchNormalization", {scaled, net.weights({2}), net.weights({2}),
                                                     net.weights({2}), variance});
  return net.finish({conv(net, norm)});
}

TEST(TidlFolding, ChangesTheBorderAlone) {
  const Graph graph = normalized_conv();
  const tidl::Folded folded =
      tidl::fold_normalizations(graph, {.pictures = {.mean = {100, 120}, .scale = {0.02}}});
  ASSERT_EQ(folded.borders.size(), 1);
  EXPECT_EQ(folded.borders.front().folded.size(), 4);
  EXPECT_LT(difference(graph, folded.graph, 1), 1e-4);
  EXPECT_GT(difference(graph, folded.graph), 0.01);
}

TEST(TidlFolding, PadsAnInputWithTheMeanOnlyIfAsked) {
  const Graph graph = normalized_conv();
  EXPECT_EQ(tidl::fold_normalizations(graph, {.fold = 2}).borders.size(), 1);
  EXPECT_EQ(
      difference(graph, tidl::fold_normalizations(graph, {.fold = 2, .pads_input = true}).graph),
      0);
  EXPECT_EQ(difference(graph, tidl::fold_normalizations(graph, {.fold = 0}).graph), 0);
}

TEST(TidlArithmetic, ClipsWeightsFarAboveTheirMedian) {
  EXPECT_EQ(tidl::clipping_limit(Tensor::vector<float>({0.1F, -0.3F, 40}), 8), 7);
  EXPECT_TRUE(std::isinf(tidl::clipping_limit(Tensor::vector<float>({0.1F, -0.3F, 14}), 8)));
}

}  // namespace

}  // namespace plumb
