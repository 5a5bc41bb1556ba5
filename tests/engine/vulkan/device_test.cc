// Choosing a device, and what becomes of one that falls short.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <thread>

#include "engine/vulkan/backend.h"
#include "engine/vulkan/cache_file.h"
#include "engine/vulkan/on_device.h"
#include "helpers/expect_error.h"
#include "helpers/scratch_folder.h"
#include "ops/bodies.h"
#include "ops/evaluate.h"
#include "ops/half_arithmetic.h"
#include "support/files.h"

namespace plumb::testing {
namespace {

using ::testing::HasSubstr;

vulkan::Adapter adapter_of(int number, DeviceKind kind, const std::string& obstacle = "") {
  return {.info = {.id = "vulkan:" + std::to_string(number),
                   .name = "chip",
                   .kind = kind,
                   .obstacle = obstacle}};
}

Graph small_product(RandomCase& test) {
  return test.graph.finish(
      {test.graph.op("MatMul", {test.input({64, 64}), test.weights({64, 64})})});
}

TEST(VulkanDevice, TheValidationLayerIsWatching) {
  tested_backend();
  std::ifstream maps("/proc/self/maps");
  EXPECT_THAT(std::string(std::istreambuf_iterator<char>(maps), {}),
              HasSubstr("VkLayer_khronos_validation"));
}

TEST(VulkanDevice, ARealGpuComesBeforeASoftwareDriver) {
  const std::vector adapters = {adapter_of(0, DeviceKind::SoftwareDriver),
                                adapter_of(1, DeviceKind::IntegratedGpu),
                                adapter_of(2, DeviceKind::DiscreteGpu, "it lacks something"),
                                adapter_of(3, DeviceKind::DiscreteGpu)};
  const auto chosen = [&](ptrdiff_t count, std::string_view choice) {
    return vulkan::choose_adapter({adapters.begin(), adapters.begin() + count}, choice).info.id;
  };
  EXPECT_EQ(chosen(1, "vulkan"), "vulkan:0");
  EXPECT_EQ(chosen(3, "vulkan"), "vulkan:1");
  EXPECT_EQ(chosen(4, "vulkan"), "vulkan:3");
  EXPECT_EQ(chosen(4, "vulkan:0"), "vulkan:0");
  EXPECT_THAT([&] { chosen(2, "vulkan:2"); }, fails_saying("vulkan:1 (chip)"));
  EXPECT_THAT(
      [&] {
        vulkan::choose_adapter({adapters[0], adapters[2]}, "vulkan");
      },
      fails_saying("it lacks something"));
}

TEST(VulkanDevice, TooLittleMemoryIsAnError) {
  vulkan::Adapter adapter = tested_adapter();
  adapter.largest_allocation = 20000;
  RandomCase test(0, DType::Float32, false);
  const Graph graph = small_product(test);
  EXPECT_THAT(
      [&] { run_on_device(graph, test.inputs, {.backend = vulkan::open_backend(adapter)}); },
      fails_saying("too little memory"));
}

TEST(VulkanDevice, ALostDeviceIsAnError) {
  EXPECT_THAT([&] { vulkan::check(VK_ERROR_DEVICE_LOST, "run the model"); },
              fails_saying("was lost"));
}

TEST(VulkanDevice, HalfArithmeticNeedsItsFeatureAndStoringHalvesDoesNot) {
  vulkan::Adapter adapter = tested_adapter();
  adapter.info.has_half_arithmetic = adapter.info.has_cooperative_matrices = false;
  const EngineOptions options{.backend = vulkan::open_backend(adapter)};
  RandomCase test(0, DType::Float16, false);
  const Graph graph = test.graph.finish({test.graph.op("Mul", {test.input({9}), test.input({9})})});
  EXPECT_TRUE(have_same_bits(run_on_device(graph, test.inputs, options)[0],
                             interpret(graph, test.inputs)[0]));
  const auto in_half = [](const Graph& /*owner*/, const Node& node) {
    return with_arithmetic(node.op, DType::Float16);
  };
  EXPECT_THAT([&] { run_on_device(with_ops(graph, in_half), test.inputs, options); },
              fails_saying("shaderFloat16"));
}

TEST(VulkanDevice, ThreadsShareAnEngine) {
  RandomCase test(0, DType::Float32, false);
  const Engine engine(small_product(test), {.backend = tested_backend()});
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&engine, inputs = Tensors{test.values({64, 64})}] {
      ThreadPool pool(1);
      Context context(engine, pool);
      const std::vector<double> expected = interpret(engine.graph(), inputs)[0].to_doubles();
      for (int run = 0; run < 10; ++run) {
        EXPECT_THAT(context.run(inputs)[0].to_doubles(),
                    ::testing::Pointwise(::testing::DoubleNear(1e-4), expected));
      }
    });
  }
}

TEST(VulkanCache, IsWrittenByAPlan) {
  const vulkan::Adapter adapter = tested_adapter();
  std::filesystem::remove(vulkan::cache_path(adapter));
  RandomCase test(0, DType::Float32, false);
  const Graph graph = small_product(test);
  run_on_device(graph, test.inputs, {.backend = vulkan::open_backend(adapter)});
  EXPECT_GE(vulkan::read_cache(vulkan::cache_path(adapter)).size(),
            sizeof(VkPipelineCacheHeaderVersionOne));
}

TEST(VulkanCache, ADamagedFileNeverReachesTheDriver) {
  const ScratchFolder folder;
  const std::string path = folder.path("new/pipelines");
  EXPECT_EQ(vulkan::read_cache(path), "");
  vulkan::write_cache(path, "compiled code");
  EXPECT_EQ(vulkan::read_cache(path), "compiled code");
  const std::string whole(MappedFile(path).text());
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] ^= 1;
    for (const std::string& damaged : {changed, whole.substr(0, i)}) {
      write_file(path, damaged);
      EXPECT_EQ(vulkan::read_cache(path), "");
    }
  }
  EXPECT_NO_THROW(vulkan::write_cache(path + "/under/a/file", "compiled code"));
}

}  // namespace
}  // namespace plumb::testing
