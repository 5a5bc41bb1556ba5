// Checking and repairing on a stand-in for a device, whose faults are planted.

#include <gmock/gmock.h>

#include <cmath>

#include "diagnose/devices/device_under_test.h"
#include "diagnose/faulty_device.h"
#include "diagnose/floats/float_under_test.h"
#include "helpers/graph_builder.h"
#include "kernels/thread_pool.h"

namespace plumb {
namespace {

using testing::DeviceFault;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const Shape kRows = {8, 16};

/// The third is louder than the others.
class FourSamples final : public Samples {
 public:
  size_t size() const override { return 4; }
  Sample load(size_t index) const override {
    std::mt19937 random(index + 1);
    const std::string name = "sample " + std::to_string(index);
    return {name, name, {testing::random_tensor(kRows, random, index == 2 ? 8 : 1)}};
  }
};

/// MatMul_0, Relu_1, MatMul_2, Softmax_3 and MatMul_4.
Graph layers() {
  testing::GraphBuilder net;
  const auto product = [&](ValueId x) {
    return net.op("MatMul", {x, net.weights({16, 16}, 0.25)});
  };
  const ValueId hidden = product(net.op("Relu", {product(net.input("x", kRows))}));
  return net.finish({product(net.op("Softmax", {hidden}))});
}

/// Mul_0 multiplies by `factor`, and MatMul_1 makes up for that.
Graph scaled_by(float factor) {
  testing::GraphBuilder net;
  const ValueId scaled = net.op("Mul", {net.input("x", kRows), net.scalar(factor)});
  return net.finish({net.op("MatMul", {scaled, net.weights({16, 16}, 0.25F / factor)})});
}

auto times(float factor) {
  return [factor](std::span<float> result) {
    std::ranges::for_each(result, [&](float& value) { value *= factor; });
  };
}

void flush(std::span<float> result) {
  std::ranges::replace_if(
      result, [](float value) { return std::abs(value) < 0x1p-14F; }, 0);
}

NodeComparison nodes_of(const CheckResult& result) {
  return result.device.value().nodes.value();
}

class OnDevice : public ::testing::Test {
 protected:
  std::shared_ptr<EngineUnderTest> model(const Graph& graph, DeviceFault fault,
                                         DType type = DType::Float16) {
    options_.doubts_device = false;
    options_.backend = testing::faulty_device(std::move(fault));
    workspace_.emplace(graph, samples_, pool_);
    const PrecisionRequest precision{.format = type, .arithmetic = DType::Float32};
    return on_its_device(std::make_shared<FloatUnderTest>(graph, precision, *workspace_, options_));
  }

  CheckOptions options_;

 private:
  FourSamples samples_;
  ThreadPool pool_{1};
  std::optional<Workspace> workspace_;
};

TEST_F(OnDevice, ASoundDevicePassesAndDepartsNowhere) {
  const CheckResult result = check(*model(layers(), {}));
  EXPECT_EQ(result.outcome(), Outcome::Pass);
  EXPECT_THAT(nodes_of(result).departures, IsEmpty());
  EXPECT_EQ(nodes_of(result).unchecked, 0);
}

TEST_F(OnDevice, AWrongOperatorIsBlamedAtEveryPrecision) {
  for (const DType type : {DType::Float32, DType::Float16}) {
    const CheckResult result = check(*model(layers(), {"Softmax", times(0.5)}, type));
    EXPECT_FALSE(result.verdict.passes());
    ASSERT_EQ(result.findings.size(), 1);
    const Finding& finding = result.findings[0];
    EXPECT_EQ(finding.cause, Cause::Miscompute);
    EXPECT_THAT(finding.nodes, ElementsAre("Softmax_3"));
    EXPECT_THAT(finding.message, HasSubstr("The result is at 6.0 dB"));
    EXPECT_THAT(finding.message, HasSubstr("With Softmax_3 on the CPU"));
    EXPECT_EQ(finding.is_repairable, type == DType::Float16);
  }
}

TEST_F(OnDevice, AFaultOfFusionIsFoundThoughNoNodeShowsIt) {
  const CheckResult result =
      check(*model(layers(), {.op = "Relu", .harm = times(0.5), .needs_fusion = true}));
  EXPECT_THAT(nodes_of(result).departures, IsEmpty());
  ASSERT_EQ(result.findings.size(), 1);
  EXPECT_THAT(result.findings[0].nodes, ElementsAre("MatMul_0", "Relu_1"));
  EXPECT_THAT(result.findings[0].message, HasSubstr("only when it is fused"));
}

TEST_F(OnDevice, StatisticsLeadToTheOneSampleThatShowsAMildFault) {
  const auto dull_peaks = [](std::span<float> result) {
    std::ranges::for_each(result, [](float& value) { value *= value > 8 ? 0.99F : 1; });
  };
  options_.min_sqnr_db = 20;
  const CheckResult result = check(*model(layers(), {"Relu", dull_peaks}));
  EXPECT_EQ(result.outcome(), Outcome::Pass);
  const NodeComparison device = nodes_of(result);
  EXPECT_EQ(device.sample, "sample 2");
  ASSERT_EQ(device.departures.size(), 1);
  EXPECT_EQ(device.departures[0].description.node, "Relu_1");
}

TEST_F(OnDevice, AFaultOfThePrecisionIsNotBlamedOnTheDevice) {
  const CheckResult result = check(*model(scaled_by(30000), {}));
  ASSERT_EQ(result.findings.size(), 1);
  EXPECT_EQ(result.findings[0].cause, Cause::Overflow);
  EXPECT_EQ(result.findings[0].node, "Mul_0");
  EXPECT_EQ(nodes_of(result).unchecked, 2);  // MatMul_1, and its Cast
}

TEST_F(OnDevice, PassingOnlyThereIsInconclusive) {
  testing::GraphBuilder net;
  const ValueId large = net.op("Mul", {net.input("x", kRows), net.scalar(30000)});
  const Graph graph = net.finish({net.op("Softsign", {large})});
  const auto saturate = [](std::span<float> result) {
    std::ranges::replace_if(
        result, [](float value) { return std::isnan(value); }, 0);
  };
  options_.min_sqnr_db = -10;
  const CheckResult result = check(*model(graph, {"Softsign", saturate}));
  EXPECT_EQ(result.outcome(), Outcome::Inconclusive);
  ASSERT_EQ(result.doubts.size(), 1);
  EXPECT_EQ(result.doubts[0].kind, Doubt::Kind::WiderArithmetic);
}

TEST_F(OnDevice, AGapOfChanceAtThePassMarkBlamesNoNode) {
  options_.min_sqnr_db = 0;
  options_.min_sqnr_db = model(scaled_by(3), {})->measure().score().db - 0.01;
  const CheckResult result = check(*model(scaled_by(3), {"MatMul", times(1.0002F)}));
  EXPECT_FALSE(result.verdict.passes());
  ASSERT_EQ(result.findings.size(), 1);
  EXPECT_EQ(result.findings[0].cause, Cause::PrecisionLoss);
}

TEST_F(OnDevice, LastPlacesThatTheModelMagnifiesAreNoFaultOfTheDevice) {
  testing::GraphBuilder net;
  const ValueId raised = net.op("Add", {net.input("x", kRows), net.scalar(20000)});
  const ValueId mean = net.op("ReduceMean", {raised});
  const auto last_places = times(1 + 0x1p-22F);
  const CheckResult result = check(*model(net.finish({net.op("Sub", {raised, mean})}),
                                          {"ReduceMean", last_places}, DType::Float32));
  ASSERT_EQ(result.findings.size(), 1);
  EXPECT_EQ(result.findings[0].cause, Cause::PrecisionLoss);
  EXPECT_THAT(result.findings[0].nodes, ElementsAre("ReduceMean_1"));
}

TEST_F(OnDevice, TheLayersAreTheDevices) {
  options_.layers = true;
  const CheckResult result = check(*model(layers(), {"Softmax", times(0.5)}));
  ASSERT_EQ(result.layers.size(), 5);
  for (const LayerRow& row : result.layers) {
    EXPECT_EQ(row.local_db < 10, row.node == "Softmax_3") << row.node;
  }
}

TEST_F(OnDevice, FlushedSubnormalsAreNamedAndRepaired) {
  const auto flushing = model(scaled_by(0x1p-15F), {.harm = flush});
  const CheckResult result = check(*flushing);
  ASSERT_EQ(result.findings.size(), 1);
  EXPECT_EQ(result.findings[0].node, "Mul_0");
  EXPECT_THAT(result.findings[0].message, HasSubstr("flush float16 subnormals to zero"));

  const Repaired repaired = repair(flushing, {});
  ASSERT_NE(repaired.model, nullptr);
  EXPECT_TRUE(repaired.model->measure().passes());
}

TEST_F(OnDevice, AFaultOfHalfShadersIsRepairedByOneFloat32Node) {
  const auto faulty = model(layers(), {.op = "Softmax", .harm = times(0.5), .needs_half = true});
  const Repaired repaired = repair(faulty, {});
  ASSERT_NE(repaired.model, nullptr);
  EXPECT_THAT(float32_nodes_of(repaired.model->graph()), ElementsAre("Softmax_3"));
  EXPECT_EQ(repair(faulty, {.allows_float32 = false}).model, nullptr);
}

TEST_F(OnDevice, NoModelIsGivenThatFailsThere) {
  const Repaired repaired = repair(model(layers(), {"Softmax", times(0.5)}), {});
  EXPECT_EQ(repaired.model, nullptr);
  EXPECT_EQ(repaired.result.outcome(), Outcome::Fail);
  ASSERT_EQ(repaired.result.findings.size(), 1);
  EXPECT_EQ(repaired.result.findings[0].node, "Softmax_3");
}

TEST_F(OnDevice, ALostDeviceIsAnErrorWheneverItIsLost) {
  int steps = 0;
  int lost_at = -1;
  ErrorKind kind = ErrorKind::Io;
  const auto harm = [&](std::span<float> result) {
    if (steps++ == lost_at) {
      fail(kind, "the device was lost");
    }
    times(0.5)(result);
  };
  options_.layers = true;
  const auto check_and_repair = [&] {
    steps = 0;
    check(*model(layers(), {"Softmax", harm}));
    repair(model(layers(), {"Softmax", harm}), {});
  };
  check_and_repair();
  const int total = steps;
  ASSERT_GT(total, 20);
  for (lost_at = 0; lost_at < total; ++lost_at) {
    for (const ErrorKind each : {ErrorKind::Io, ErrorKind::Memory, ErrorKind::Unsupported}) {
      kind = each;
      EXPECT_THAT(check_and_repair, ::testing::ThrowsMessage<Error>(HasSubstr("was lost")))
          << "at step " << lost_at;
    }
  }
}

}  // namespace
}  // namespace plumb
