#pragma once

// Runs plans on a GPU. compiler.cc and the lower_* files describe each group as a Launch of a
// shader, device_builder.h gathers the launches into submissions, and program.h records each of
// those once. Every shader sees an operand as a strided matrix, takes four columns at a time, and
// ends in a formula (linker.h).
//
// A group that no shader can take runs on the CPU, and the profile says so. Those are ArgMax, the
// operators that have no kernel on the CPU either, movements whose positions depend on data,
// lookups in a table of embeddings (so that only the chosen rows are uploaded), arithmetic in
// int32, int64 and float64, products of 16-bit levels, and whatever is too large for a binding or
// for Launch::kMostTurns. A device that is lost or lacks memory is an error, and the CPU never
// takes over.
//
// The promises of engine.h hold, but for these:
//
// - Sums are taken in another order, which fusion and an observer may change. A run repeats its
//   bits on one device. A float16 accumulator takes its terms in the CPU's order.
// - Most devices flush float32 subnormals.
// - Half arithmetic uses the device's own half instructions, whose quotients, roots, exponentials
//   and logarithms may be several places from the CPU's.
//
// Integer layers give the CPU's bits. So far the shaders have run only on lavapipe, a software
// driver.

#include <memory>
#include <string_view>
#include <vector>

#include "engine/backend.h"

namespace plumb::vulkan {

struct Adapter;

/// Empty without a loader or a driver.
std::vector<DeviceInfo> list_devices();

/// For "vulkan" or "vulkan:N".
std::shared_ptr<const Backend> open_backend(std::string_view choice);
std::shared_ptr<const Backend> open_backend(Adapter adapter);

}  // namespace plumb::vulkan
