#include "diagnose/devices/device_under_test.h"

#include <fmt/core.h>

#include <utility>

#include "candidates/engine_candidate.h"
#include "diagnose/devices/blame.h"
#include "diagnose/devices/departures.h"
#include "diagnose/devices/device_search.h"
#include "diagnose/devices/statistics.h"
#include "diagnose/runtimes/fault.h"

namespace plumb {
namespace {

Doubt doubt_rehearsal(const Verdict& rehearsed) {
  return {Doubt::Kind::WiderArithmetic,
          fmt::format("The device reaches the pass mark only because it computes more widely than "
                      "the model asks, or by luck. On the CPU, with every result rounded, {}, "
                      "which another device may show.",
                      describe_failure(rehearsed)),
          "<<plumb check>> without <<device>> finds the cause, and <<plumb fix>> repairs it."};
}

/// A Cast has no type of its own to widen: it goes away when the nodes on both its sides are wide.
std::vector<std::string> with_sides_of_casts(const Graph& typed, std::vector<std::string> names) {
  for (size_t i = 0, count = names.size(); i < count; ++i) {
    const NodeId id = node_named(typed, names[i]);
    if (id == kNone || !typed.node(id).op->is("Cast")) {
      continue;
    }
    std::vector<NodeId> sides = typed.consumers(typed.node(id).outputs[0]);
    sides.push_back(typed.producer(typed.node(id).inputs[0]));
    std::erase(sides, kNone);
    for (const NodeId side : sides) {
      names.push_back(typed.node(side).name);
    }
  }
  return names;
}

/// A rehearsal that is cut short has no verdict on the device to give.
template <typename Measure>
Verdict rehearse(const Measure& measure) {
  try {
    return measure();
  } catch (const StoppedComparison&) {
    throw Stopped();
  }
}

}  // namespace

void DeviceUnderTest::measure_device() {
  comparison_.name = backend()->device().name;
  EngineCandidate shipped(graph(), workspace(), {.engine = {.backend = backend()}});
  comparison_.on_device = comparator().compare(shipped, workspace().all_samples());
}

Verdict DeviceUnderTest::measure() {
  comparison_.rehearsed = rehearse([this] { return rehearsal_->measure(); });
  measure_device();
  return comparison_.on_device;
}

/// A repair must hold on the device, and also wherever it would without one.
Verdict DeviceUnderTest::measure_worst_case() {
  comparison_.rehearsed = rehearse([this] { return rehearsal_->measure_worst_case(); });
  measure_device();
  const Verdict& real = comparison_.on_device;
  is_rehearsal_worst_ = real.passes() && comparison_.rehearsed.score().db < real.score().db;
  return is_rehearsal_worst_ ? comparison_.rehearsed : real;
}

void DeviceUnderTest::summarize(CheckResult& result) {
  result.device = comparison_;
}

void DeviceUnderTest::compare_nodes() {
  const Graph typed = graph();
  const StatisticsGap& statistics =
      comparison_.statistics.emplace(compare_statistics(typed, backend(), workspace()));
  const std::optional<size_t> failing =
      comparison_.on_device.passes() ? std::nullopt : sample_failing_on_device(comparison_);
  const Sample sample = workspace().load(failing.value_or(statistics.sample));
  comparison_.nodes = find_departures(typed, backend(), workspace(), sample);
}

const std::vector<Finding>& DeviceUnderTest::device_findings() {
  if (!device_findings_) {
    compare_nodes();
    device_findings_ = blame_device(graph(), backend(), comparator(), comparison_);
    for (Finding& finding : *device_findings_) {
      // A quantized model that is only close to its mark has remedies of its own.
      if (finding.cause == Cause::Miscompute || !format().is_quantized()) {
        finding.is_repairable = finding.is_repairable && widened({finding}) != nullptr;
      }
    }
  }
  return *device_findings_;
}

std::shared_ptr<EngineUnderTest> DeviceUnderTest::widened(
    const std::vector<Finding>& findings) const {
  std::vector<std::string> names;
  for (const Finding& finding : findings) {
    names.insert(names.end(), finding.nodes.begin(), finding.nodes.end());
  }
  return rehearsal_->with_float32(with_sides_of_casts(graph(), std::move(names)));
}

void DeviceUnderTest::diagnose(CheckResult& result) {
  // The rehearsal explains a failure by its own verdict, and a pass needs no search.
  const bool fails = !result.verdict.passes();
  std::optional<Verdict> own;
  if (fails) {
    own = std::exchange(result.verdict, comparison_.rehearsed);
  }
  rehearsal_->diagnose_aloud(result, announce());
  if (own) {
    result.verdict = std::move(*own);
  } else if (!comparison_.rehearsed.passes()) {
    result.doubts.push_back(doubt_rehearsal(comparison_.rehearsed));
  }
  try {
    const std::vector<Finding>& findings = device_findings();
    result.findings.insert(result.findings.end(), findings.begin(), findings.end());
  } catch (const Stopped&) {
    // What the rehearsal has found stands, and the check says that it was cut short.
  } catch (const OutOfMemory& error) {
    result.notes.push_back(fmt::format("the device's nodes were not compared: {}", error.what()));
  }
  summarize(result);
}

std::unique_ptr<RepairSearch> DeviceUnderTest::search_repairs(const SampleIds& samples,
                                                              const RepairOptions& options) {
  return search_device_repairs(*this, samples, options);
}

void DeviceUnderTest::describe_repair(CheckResult& result, const RepairOptions& options) {
  rehearsal_->describe_repair(result, options);
  summarize(result);
}

std::shared_ptr<EngineUnderTest> on_its_device(std::shared_ptr<EngineUnderTest> model) {
  return model->options().backend->is_cpu() ? model
                                            : std::make_shared<DeviceUnderTest>(std::move(model));
}

}  // namespace plumb
