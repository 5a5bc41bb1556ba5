// Also built under ThreadSanitizer by `make test-threads`, without the readers of files.

#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "api/boundary.h"
#include "helpers/graph_builder.h"

namespace plumb::testing {
namespace {

constexpr size_t kCallers = 8;
constexpr size_t kRounds = 12;
constexpr int64_t kChannels = 16;

/// It has weights to pack, loops to share out, a narrow step, and a shape that depends on data.
v1::Engine make_engine() {
  GraphBuilder net(17);
  const Attributes padded = {{"pads", std::vector<int64_t>{1, 1, 1, 1}}};
  Attributes depthwise = padded;
  depthwise.set("group", kChannels * 2);
  ValueId x = net.input("x", {1, kChannels, -1, -1});
  x = net.op("Relu", {net.op("Conv", {x, net.weights({32, kChannels, 3, 3}, 0.1F)}, padded)});
  x = net.op("Add", {x, net.op("Conv", {x, net.weights({32, 1, 3, 3}, 0.3F)}, depthwise)});
  x = net.op("MaxPool", {x}, {{"kernel_shape", std::vector<int64_t>{2, 2}}});
  x = net.op("Conv", {x, net.weights({64, 32, 1, 1}, 0.2F)});
  x = net.op("Flatten", {net.op("GlobalAveragePool", {x})});
  x = net.op("Softmax", {net.op("MatMul", {x, net.weights({64, 200}, 0.1F)})});
  const ValueId half = net.op("Cast", {x}, {{"to", static_cast<int64_t>(DType::Float16)}});
  const ValueId likely = net.op("NonZero", {net.op("Greater", {x, net.scalar(0.005F)})});
  return v1::Engine(
      std::make_shared<const v1::Engine::State>(Model{.graph = net.finish({half, likely})}));
}

std::string bits_of(const v1::Tensors& outputs) {
  std::string bits;
  for (const auto& [name, tensor] : outputs) {
    bits.append(static_cast<const char*>(tensor.bytes()), tensor.byte_size());
  }
  return bits;
}

void expect_callers_agree(int threads_each) {
  std::mt19937 random(1);
  std::vector<v1::Tensors> samples;
  std::vector<std::string> expected;
  v1::Context alone(make_engine());
  for (const int64_t side : {9, 24, 40}) {
    samples.push_back({{"x", api::published(random_tensor({1, kChannels, side, side}, random))}});
    expected.push_back(bits_of(alone.run(samples.back())));
  }

  // Nothing has run on this one, so the callers race to pack its weights.
  const v1::Engine shared = make_engine();
  std::latch start(kCallers);
  std::vector<std::jthread> callers;
  for (size_t caller = 0; caller < kCallers; ++caller) {
    callers.emplace_back([&, caller] {
      start.arrive_and_wait();
      v1::Context context(shared, {.threads = threads_each});
      for (size_t round = 0; round < kRounds; ++round) {
        const size_t which = (caller + round) % samples.size();
        EXPECT_TRUE(bits_of(context.run(samples[which])) == expected[which]) << "sample " << which;
      }
    });
  }
}

TEST(Threads, EightShareOneEngine) {
  expect_callers_agree(1);
}

TEST(Threads, EightShareOneEngineWithWorkersOfTheirOwn) {
  expect_callers_agree(3);
}

}  // namespace
}  // namespace plumb::testing
