// Bias correction, on a layer whose error is known.

#include <gmock/gmock.h>

#include "helpers/graph_builder.h"
#include "kernels/thread_pool.h"
#include "quantize/tuning/bias_correction.h"

namespace plumb {
namespace {

/// Every sample has a pixel of 0.5 and a pixel of 5.
class TwoPixels final : public Samples {
 public:
  size_t size() const override { return 4; }
  Sample load(size_t /*index*/) const override {
    return {"", "pixels", {Tensor::of<float>({1, 1, 1, 2}, {0.5F, 5})}};
  }
};

/// For bias + weight * x, with x clipped at 1.
float bias_error(float weight, const std::string& activation, const Attributes& attributes = {},
                 const std::vector<float>& bounds = {}, float bias = 1) {
  testing::GraphBuilder net;
  const ValueId sums = net.op("Conv", {net.input("x", {1, 1, 1, 2}),
                                       net.constant(Tensor::of<float>({1, 1, 1, 1}, {weight})),
                                       net.constant(Tensor::of<float>({1}, {bias}))});
  ValueIds inputs = {sums};
  for (const float bound : bounds) {
    inputs.push_back(net.scalar(bound));
  }
  const Graph graph = net.finish({net.op(activation, inputs, attributes)});
  const TwoPixels samples;
  ThreadPool pool(1);
  Workspace workspace(graph, samples, pool);
  const Scheme scheme;
  IntegerPlan plan = make_integer_plan(calibrate(graph, scheme, workspace), scheme);
  plan.tensors.front().extent = {0, 1};
  correct_biases(plan, workspace);
  return plan.weights.front().bias_error.at(0);
}

TEST(BiasCorrection, TakesTheMeanError) {
  // One pixel of the two is off by 4.
  EXPECT_NEAR(bias_error(-1, "Neg"), 2, 0.01);
  EXPECT_NEAR(bias_error(1, "Relu"), -2, 0.01);
  EXPECT_NEAR(bias_error(-1, "LeakyRelu", {{"alpha", 0.9F}}), 2, 0.01);
  EXPECT_NEAR(bias_error(-1, "Clip", {}, {-30, 30}), 2, 0.01);
}

TEST(BiasCorrection, DoesNotOvershootWhereRoundingSilencesAChannel) {
  // The positive pixel should give 3, and gives -1.
  EXPECT_NEAR(bias_error(1, "Relu", {}, {}, -2), -3, 0.01);
}

TEST(BiasCorrection, IgnoresErrorsThatARectifierHides) {
  EXPECT_NEAR(bias_error(-1, "Relu"), 0, 0.01);
  EXPECT_NEAR(bias_error(-1, "HardSwish"), 0, 0.01);
  EXPECT_NEAR(bias_error(-1, "Clip", {}, {0, 6}), 0, 0.01);
}

}  // namespace
}  // namespace plumb
