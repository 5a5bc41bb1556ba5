#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"

namespace plumb {

/// Traffic between the host and a device, and the wait for it.
struct Transfers {
  int64_t submissions = 0;
  int64_t bytes = 0;
  double seconds = 0;
};

/// A step that a device left to the CPU.
struct CpuStep {
  std::vector<std::string> nodes;
  std::string kernel;
  double seconds = 0;
  Transfers transfers;  ///< Those for which it had to wait.
};

/// Where the work of one run was done.
struct Placement {
  std::optional<double> mac_share;  ///< On the device. Absent for a model without MACs.
  size_t device_steps = 0;
  Transfers transfers;  ///< All of them, with the run's inputs and outputs.
  std::vector<CpuStep> cpu_steps;

  bool is_all_on_cpu() const { return device_steps == 0 && !cpu_steps.empty(); }
};

/// From the profile of a run on that device. The CPU leaves nothing to another.
Placement placement_of(const std::vector<StepProfile>& steps, const DeviceInfo& device);

}  // namespace plumb
