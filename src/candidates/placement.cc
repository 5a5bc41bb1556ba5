#include "candidates/placement.h"

#include <algorithm>

namespace plumb {
namespace {

bool is_transfer(const StepProfile& step) {
  return step.kernel == "transfer";
}

/// The host converts the 16-bit floats of inputs and outputs, whatever computes them.
bool only_stages(const StepProfile& step) {
  return step.kernel == "widen" || step.kernel == "narrow";
}

void add_transfer(Transfers& transfers, const StepProfile& step) {
  transfers.submissions += step.submissions;
  transfers.bytes += step.transferred_bytes;
  transfers.seconds += step.seconds;
}

}  // namespace

Placement placement_of(const std::vector<StepProfile>& steps, const DeviceInfo& device) {
  Placement placement;
  double all_macs = 0;
  double device_macs = 0;
  for (const StepProfile& step : steps) {
    all_macs += static_cast<double>(step.macs);
    if (step.is_on_device || device.kind == DeviceKind::Cpu) {
      device_macs += static_cast<double>(step.macs);
      ++placement.device_steps;
    } else if (is_transfer(step) || only_stages(step)) {
      add_transfer(placement.transfers, step);
    } else {
      placement.cpu_steps.push_back({step.nodes, step.kernel, step.seconds});
    }
  }
  for (const StepProfile& step : steps) {
    const auto waiting = std::ranges::find(placement.cpu_steps, step.nodes, &CpuStep::nodes);
    if (is_transfer(step) && waiting != placement.cpu_steps.end()) {
      add_transfer(waiting->transfers, step);
    }
  }
  placement.mac_share = all_macs > 0 ? std::optional(device_macs / all_macs) : std::nullopt;
  return placement;
}

}  // namespace plumb
