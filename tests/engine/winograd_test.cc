// Winograd's method against the plain operator, and the runs that it must stay out of.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <set>

#include "engine/random_case.h"
#include "engine/tested_device.h"
#include "kernels/thread_pool.h"
#include "support/error.h"

namespace plumb::testing {
namespace {

using ::testing::Contains;

const Attributes kPadded = {{"pads", Shape{1, 1, 1, 1}}};

/// The name of the Winograd step in a run, or nothing.
std::string winograd_step(const Engine& engine, const Tensors& inputs) {
  ThreadPool pool(1);
  for (const StepProfile& step : Context(engine, pool).profile(inputs)) {
    if (step.kernel.starts_with("winograd") && step.macs > 0) {
      return step.kernel;
    }
  }
  return "";
}

Tensor result_of(const Engine& engine, const Tensors& inputs, int threads = 1) {
  ThreadPool pool(threads);
  return Context(engine, pool).run(inputs)[0];
}

/// Each result must be right to `slack`, or to 1e-4 of itself. Returns the steps that were used.
std::set<std::string> expect_near_plain(const Graph& graph, const Tensors& inputs, double slack) {
  const std::vector<double> wanted =
      result_of(Engine(graph, {.kernels = false}), inputs).to_doubles();
  std::set<std::string> steps;
  for_each_target([&] {
    const Engine engine(graph, {.backend = tested_backend()});
    steps.insert(winograd_step(engine, inputs));
    const Tensor result = result_of(engine, inputs);
    EXPECT_TRUE(have_same_bits(result, result_of(engine, inputs, 3))) << "threads change it";
    const std::vector<double> found = result.to_doubles();
    for (size_t i = 0; i < wanted.size(); ++i) {
      const bool is_near =
          std::isfinite(wanted[i])
              ? std::abs(found[i] - wanted[i]) <= slack + 1e-4 * std::abs(wanted[i])
              : found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i]));
      if (!is_near) {
        ADD_FAILURE() << "element " << i << " is " << found[i] << ", not " << wanted[i];
        break;
      }
    }
  });
  return steps;
}

ValueId random_tail(RandomCase& test, ValueId x) {
  GraphBuilder& graph = test.graph;
  if (test.chance(0.4)) {
    const Shape shape = test.shape_of(x);
    const ValueId pixels = test.input({shape[0], shape[2], shape[3], shape[1]});
    x = graph.op("Add", {x, graph.op("Transpose", {pixels}, {{"perm", Shape{0, 3, 1, 2}}})});
  }
  if (test.chance(0.4)) {
    x = graph.op("Clip", {x, test.scalar(-1), test.scalar(1)});
  }
  return test.chance(0.4) ? graph.op("Sub", {x, graph.op("Tanh", {x})}) : x;
}

TEST(Winograd, AgreesWithThePlainOperator) {
  std::set<std::string> steps;
  for (unsigned seed = 0; seed < cases_of(40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomCase test(seed, DType::Float32, seed % 3 == 2);
    const bool is_deep = seed % 2 == 0;
    const int64_t channels = is_deep ? test.number(60, 140) : test.number(16, 40);
    const int64_t filters = is_deep ? test.number(60, 140) : test.number(16, 80);
    const int64_t longest = is_deep ? 8 : 26;
    const Shape image = {test.number(1, 2), channels, test.number(3, longest),
                         test.number(3, longest)};
    // The sums have a deviation of 1.
    const float deviation = 1 / std::sqrt(9 * static_cast<float>(channels));
    std::vector<ValueId> inputs = {test.strided_input(image),
                                   test.weights({filters, channels, 3, 3}, deviation)};
    if (test.chance(0.7)) {
      inputs.push_back(test.weights({filters}));
    }
    const Shape pads = {test.number(0, 1), test.number(0, 1), test.number(0, 1), test.number(0, 1)};
    const ValueId y = random_tail(test, test.graph.op("Conv", inputs, {{"pads", pads}}));
    steps.merge(expect_near_plain(test.graph.finish({y}), test.inputs, 3e-5));
  }
  if (tested_backend()->is_cpu()) {
    EXPECT_THAT(steps, Contains("winograd 2x2"));
    EXPECT_THAT(steps, Contains("winograd 4x4"));
  }
}

/// One convolution that is large enough for the method on every target.
class LargeConv : public ::testing::Test {
 protected:
  static constexpr int64_t kChannels = 32;
  static constexpr int64_t kSide = 20;

  ValueId conv() {
    return test.graph.op("Conv", {test.given(image), test.graph.constant(weights)}, kPadded);
  }

  void set_pixel(int64_t pixel, int64_t channels, float value) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      image.mutable_values<float>()[static_cast<size_t>(channel * kSide * kSide + pixel)] = value;
    }
  }

  RandomCase test{0, DType::Float32, false};
  Tensor image = test.values({1, kChannels, kSide, kSide});
  Tensor weights = test.values({kChannels, kChannels, 3, 3}, 0.06F);
};

TEST_F(LargeConv, OutsizedValuesReachOnlyTheirOwnWindows) {
  int64_t pixel = 0;
  for (const float value : {NAN, INFINITY, -INFINITY, 3e38F, 1e25F, -1e9F, 1e5F}) {
    set_pixel(pixel += 53, 1, value);
  }
  const Graph graph = test.graph.finish({conv()});
  EXPECT_THAT(expect_near_plain(graph, test.inputs, 3e-5),
              Contains(tested_backend()->is_cpu() ? "winograd 4x4" : "winograd 2x2"));
}

TEST_F(LargeConv, WindowOfZerosGivesExactlyZero) {
  constexpr int64_t kEmptyLines = 7;
  for (int64_t pixel = 0; pixel < kEmptyLines * kSide; ++pixel) {
    set_pixel(pixel, kChannels, 0);
  }
  const Engine engine(test.graph.finish({conv()}));
  ASSERT_NE(winograd_step(engine, test.inputs), "");
  const std::vector<double> found = result_of(engine, test.inputs).to_doubles();
  EXPECT_EQ(std::count(found.begin(), found.end(), 0.0), kChannels * (kEmptyLines - 1) * kSide);
}

TEST_F(LargeConv, IsDirectIfAWeightCouldOverflow) {
  weights.mutable_values<float>()[5] = 1e38F;
  EXPECT_EQ(winograd_step(Engine(test.graph.finish({conv()})), test.inputs), "");
}

TEST_F(LargeConv, IsDirectBeforeARounding) {
  GraphBuilder& graph = test.graph;
  const ValueId y = conv();
  const ValueId half = graph.op("Cast", {y}, {{"to", int64_t{10}}});
  EXPECT_EQ(winograd_step(Engine(graph.finish({half})), test.inputs), "");
}

TEST_F(LargeConv, IsDirectBeforeQuantization) {
  const ValueId levels = test.graph.op("QuantizeLinear", {conv(), test.scalar(0.1F)});
  EXPECT_EQ(winograd_step(Engine(test.graph.finish({levels})), test.inputs), "");
}

TEST_F(LargeConv, IsDirectWhenObservedOrUnfused) {
  struct Idle final : Observer {
    void after_node(const Graph& /*graph*/, const Node& /*node*/,
                    std::span<Observed> /*results*/) override {}
  } observer;
  const Graph graph = test.graph.finish({conv()});
  const Engine engine(graph);
  const Tensor direct = result_of(Engine(graph, {.winograd = false}), test.inputs);
  ThreadPool pool(1);
  EXPECT_FALSE(have_same_bits(direct, result_of(engine, test.inputs)));
  EXPECT_TRUE(have_same_bits(direct, Context(engine, pool).run(test.inputs, &observer)[0]));
  EXPECT_TRUE(have_same_bits(direct, result_of(Engine(graph, {.fuse = false}), test.inputs)));
}

TEST_F(LargeConv, TheEnvironmentTurnsItOff) {
  const Graph graph = test.graph.finish({conv()});
  setenv("PLUMB_WINOGRAD", "0", 1);
  EXPECT_EQ(winograd_step(Engine(graph), test.inputs), "");
  setenv("PLUMB_WINOGRAD", "no", 1);
  EXPECT_THROW(Engine{graph}, Error);
  unsetenv("PLUMB_WINOGRAD");
  EXPECT_NE(winograd_step(Engine(graph), test.inputs), "");
}

}  // namespace
}  // namespace plumb::testing
