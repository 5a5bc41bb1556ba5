#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "engine/backend.h"

namespace plumb::testing {

/// What a stand-in for a device does wrong. Otherwise it computes as the CPU does.
struct DeviceFault {
  /// It harms each step that has this operator. If it is empty, every step that gives float16.
  std::string op;
  std::function<void(std::span<float> result)> harm;  ///< It may throw. Null for a sound device.
  bool needs_fusion = false;
  bool needs_half = false;
};

std::shared_ptr<const Backend> faulty_device(DeviceFault fault);

}  // namespace plumb::testing
