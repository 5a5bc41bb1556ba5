#pragma once

// A check on a device compares three results: the reference's, the device's and the rehearsal's.
// - If both pass, the model does. Any departures are listed, but fail nothing by themselves.
// - If both fail, the precision's causes are searched for on the CPU. A departure that makes the
//   result much worse is a finding too.
// - If only the device fails, the fewest nodes whose moving to the CPU cures it are blamed, which
//   also finds a fault that shows only in a fused step. It is a miscompute, or a loss of precision
//   if each node is within rounding.
// - If only the rehearsal fails, the device computes more widely than asked, and another may not.
//   That is inconclusive, as is a check in which no node ran on the device.
//
// Departures are looked for on one sample, since all its tensors are held in the host's memory: one
// that fails only on the device, or else the one whose statistics differ most from the CPU's.

#include <memory>
#include <string>
#include <vector>

#include "diagnose/check.h"

namespace plumb {

/// A model on a device. Its verdict is the device's, as the model ships. The rehearsal runs the
/// same typed graph on the CPU, where the faults of the precision are searched for and repaired.
class DeviceUnderTest final : public EngineUnderTest {
 public:
  /// The device is the backend in the rehearsal's options.
  explicit DeviceUnderTest(std::shared_ptr<EngineUnderTest> rehearsal)
      : EngineUnderTest(rehearsal.get()), rehearsal_(std::move(rehearsal)) {}

  Verdict measure() override;
  Verdict measure_worst_case() override;
  bool is_worst_in_half() const override {
    return is_rehearsal_worst_ && rehearsal_->is_worst_in_half();
  }
  NumberFormat format() const override { return rehearsal_->format(); }
  void summarize(CheckResult& result) override;
  void diagnose(CheckResult& result) override;
  bool passes(const Verdict& verdict) override { return rehearsal_->passes(verdict); }
  std::unique_ptr<RepairSearch> search_repairs(const SampleIds& samples,
                                               const RepairOptions& options) override;
  void describe_repair(CheckResult& result, const RepairOptions& options) override;
  Graph graph() const override { return rehearsal_->graph(); }
  Graph float_graph() const override { return rehearsal_->float_graph(); }
  std::shared_ptr<const Backend> backend() const override { return options().backend; }
  const IntegerPlan* integer_plan() const override { return rehearsal_->integer_plan(); }

  EngineUnderTest& rehearsal() const { return *rehearsal_; }

  /// Valid once it has been measured.
  const DeviceComparison& comparison() const { return comparison_; }

  /// The faults of the device itself, and not of the precision. They are looked for once.
  const std::vector<Finding>& device_findings();

  /// The rehearsal with the nodes of those faults in float32. Null if that changes nothing.
  std::shared_ptr<EngineUnderTest> widened(const std::vector<Finding>& findings) const;

 private:
  void measure_device();
  void compare_nodes();

  std::shared_ptr<EngineUnderTest> rehearsal_;
  DeviceComparison comparison_;
  std::optional<std::vector<Finding>> device_findings_;
  bool is_rehearsal_worst_ = false;
};

/// The model on the backend of its options. On the CPU, that is the model itself.
std::shared_ptr<EngineUnderTest> on_its_device(std::shared_ptr<EngineUnderTest> model);

}  // namespace plumb
