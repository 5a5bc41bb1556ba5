// Choosing a device from C++ and C. These need a Vulkan driver, and Mesa's lavapipe will do.

#include <plumb/plumb_c.h>
#include <plumb/v1/convert.h>

#include <cstddef>

#include "helpers/public_interface.h"

namespace plumb::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

TEST(PublicDevices, AnEngineRunsOnTheOneThatIsChosen) {
  const std::vector<v1::Device> all = v1::devices();
  ASSERT_GE(all.size(), 2);
  EXPECT_EQ(all[0].id, "cpu");
  const std::string file = squaring_file();
  EXPECT_EQ(v1::load(source_of(file)).device().id, "cpu");

  const v1::Engine engine = v1::load(source_of(file), {.device = all[1].id});
  EXPECT_EQ(engine.device().name, all[1].name);
  const std::vector<float> row = {1, -2, 3};
  const v1::Tensors results = v1::Context(engine).run({{"x", v1::view(row, {1, 3})}});
  EXPECT_THAT(std::span(results["Mul_0"].data<float>(), 3), ElementsAre(1, 4, 9));
}

TEST(PublicDevices, OneThatCannotBeUsedIsRefused) {
  const std::string file = squaring_file();
  EXPECT_THAT([&] { v1::load(source_of(file), {.device = "cuda"}); },
              refuses("`device`: there is no device 'cuda'"));
  EXPECT_THAT([&] { v1::convert(source_of(file), "unused.onnx", {}, {.device = "vulkan"}); },
              refuses("`device` is for `check`"));
}

/// The id of the device on which C loads an engine with these options.
std::string loaded_on(const plumb_load_options& options) {
  const std::string file = squaring_file();
  plumb_engine* engine = nullptr;
  plumb_error* error =
      plumb_engine_load_bytes_with_options(file.data(), file.size(), &options, &engine);
  plumb_device device{};
  error = error != nullptr ? error : plumb_engine_device(engine, &device);
  std::string said = error != nullptr ? plumb_error_message(error) : device.id;
  plumb_error_free(error);
  plumb_engine_free(engine);
  return said;
}

TEST(PublicDevices, CanBeChosenFromC) {
  constexpr size_t kSize = sizeof(plumb_load_options);
  EXPECT_EQ(loaded_on({.struct_size = kSize}), "cpu");
  EXPECT_THAT(loaded_on({.struct_size = kSize, .device = "vulkan"}), StartsWith("vulkan:"));
  EXPECT_THAT(loaded_on({.struct_size = kSize, .device = "vulkan:99"}), StartsWith("`device`: "));
}

TEST(PublicDevices, OptionsOfAnEarlierHeaderAreReadOnlyToTheirEnd) {
  EXPECT_EQ(loaded_on({.struct_size = offsetof(plumb_load_options, device), .device = "junk"}),
            "cpu");
}

TEST(PublicDevices, CanBeListedFromC) {
  plumb_device_list* list = nullptr;
  ASSERT_EQ(plumb_device_list_create(&list), nullptr);
  const size_t count = plumb_device_list_count(list);
  plumb_device device{};
  EXPECT_EQ(plumb_device_list_get(list, count - 1, &device), nullptr);
  EXPECT_EQ(device.name, v1::devices().back().name);
  plumb_error* error = plumb_device_list_get(list, count, &device);
  EXPECT_EQ(plumb_error_kind(error), PLUMB_ERROR_USAGE);
  plumb_error_free(error);
  plumb_device_list_free(list);
}

}  // namespace
}  // namespace plumb::testing
