#include "candidates/placement.h"

#include <utility>

namespace plumb {
namespace {

/// On the way, the host converts the 16-bit floats of inputs and outputs.
bool is_transfer(const StepProfile& step) {
  return step.kernel == "transfer" || step.kernel == "widen" || step.kernel == "narrow";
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
  Transfers awaited;  // since the last step that computed
  for (const StepProfile& step : steps) {
    all_macs += static_cast<double>(step.macs);
    if (step.is_on_device || device.kind == DeviceKind::Cpu) {
      device_macs += static_cast<double>(step.macs);
      ++placement.device_steps;
      awaited = {};
    } else if (is_transfer(step)) {
      add_transfer(placement.transfers, step);
      add_transfer(awaited, step);
    } else {
      placement.cpu_steps.push_back(
          {step.nodes, step.kernel, step.seconds, std::exchange(awaited, {})});
    }
  }
  placement.mac_share = all_macs > 0 ? std::optional(device_macs / all_macs) : std::nullopt;
  return placement;
}

}  // namespace plumb
