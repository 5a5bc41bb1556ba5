#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "quantize/interval.h"

namespace plumb {

struct IntegerPlan;
struct PlanParams;

/// Where a device that quantizes for itself departs from plumb's own way. By default, nowhere.
class DeviceQuantizer {
 public:
  virtual ~DeviceQuantizer() = default;

  /// The float graph that the device would quantize.
  virtual Graph prepare(Graph graph) const { return graph; }

  /// Widens or replaces the extent that calibration gave a tensor.
  virtual Interval extent(const IntegerPlan& /*plan*/, size_t /*tensor*/,
                          Interval calibrated) const {
    return calibrated;
  }

  /// Hooks to edit a new plan: `configure` runs before the user's layer rules, and `fuse` after.
  virtual void configure(IntegerPlan& /*plan*/) const {}
  virtual void fuse(IntegerPlan& /*plan*/) const {}

  /// Adjusts the scales to those that its arithmetic can apply.
  virtual void fit(const IntegerPlan& /*plan*/, PlanParams& /*params*/) const {}

  /// Called only if the scheme `rounds_biases`.
  virtual void round_bias(const IntegerPlan& /*plan*/, const PlanParams& /*params*/,
                          size_t /*layer*/, std::span<float> /*bias*/) const {}

  /// Notes for the user on how plumb has simulated the device.
  virtual std::vector<std::string> notes(const IntegerPlan& /*plan*/) const { return {}; }
};

}  // namespace plumb
