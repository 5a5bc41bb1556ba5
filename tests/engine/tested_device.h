#pragma once

// The tests that judge kernels judge shaders too. They run on the CPU unless the environment says:
//   PLUMB_TEST_DEVICE   a Vulkan device, such as vulkan:0
//   PLUMB_TEST_AS       "large": as if it had 128 processors and no optional feature for products,
//                       which takes other tiles, slices and shaders
//   PLUMB_TEST_PERCENT  the share of the random cases to try, since each compiles its own pipelines

#include <functional>
#include <memory>

#include "engine/engine.h"

namespace plumb::testing {

std::shared_ptr<const Backend> tested_backend();

/// Calls `test` for each SIMD target of the CPU, or once for a device.
void for_each_target(const std::function<void()>& test);

/// How many of `count` random cases to try.
unsigned cases_of(unsigned count);

}  // namespace plumb::testing
