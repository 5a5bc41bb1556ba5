#include "engine/tested_device.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "engine/vulkan/adapter.h"
#include "engine/vulkan/backend.h"
#include "kernels/targets.h"

namespace plumb::testing {
namespace {

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): no test sets these
  return value != nullptr ? value : otherwise;
}

std::shared_ptr<const Backend> open_tested() {
  const std::string choice = setting("PLUMB_TEST_DEVICE", "cpu");
  if (setting("PLUMB_TEST_AS", "") != "large") {
    return open_backend(choice);
  }
  vulkan::Adapter adapter = vulkan::choose_adapter(vulkan::find_adapters(), choice);
  adapter.processors = 128;
  adapter.info.has_integer_dot_products = adapter.info.has_cooperative_matrices = false;
  adapter.half_matrices = adapter.byte_matrices = std::nullopt;
  return vulkan::open_backend(adapter);
}

}  // namespace

std::shared_ptr<const Backend> tested_backend() {
  // Never closed, since the validation layer's own globals may die first.
  static const auto* const backend = new auto(open_tested());
  return *backend;
}

void for_each_target(const std::function<void()>& test) {
  if (!tested_backend()->is_cpu()) {
    test();
    return;
  }
  for (const std::string& target : simd_targets()) {
    SCOPED_TRACE(target);
    const ScopedSimdTarget chosen(target);
    test();
  }
}

unsigned cases_of(unsigned count) {
  // So many reach every float type, and the special values.
  constexpr unsigned kFewest = 4;
  const auto percent = static_cast<unsigned>(std::stoi(setting("PLUMB_TEST_PERCENT", "100")));
  return std::max(count * percent / 100, std::min(count, kFewest));
}

}  // namespace plumb::testing
