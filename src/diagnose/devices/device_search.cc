#include "diagnose/devices/device_search.h"

#include <fmt/core.h>

#include <utility>

#include "support/text.h"

namespace plumb {
namespace {

/// Widening a node can move a fault to the Cast beside it, so it takes a few rounds.
constexpr int kMostWideningRounds = 6;

class DeviceSearch final : public RepairSearch {
 public:
  DeviceSearch(DeviceUnderTest& model, SampleIds samples, const RepairOptions& options)
      : original_(model),
        samples_(std::move(samples)),
        options_(options),
        on_cpu_(model.rehearsal().search_repairs(samples_, options)),
        is_searching_on_cpu_(on_cpu_ != nullptr) {}

  RepairGoal goal() const override { return on_cpu_ ? on_cpu_->goal() : RepairGoal(); }

  bool finds_latent_fault(const ModelUnderTest& model) override {
    return on_cpu_ && on_cpu_->finds_latent_fault(model);
  }

  std::optional<Proposal> propose(const Feedback& last) override {
    const DeviceComparison& measured = model_of(last_).comparison();
    has_passed_ = has_passed_ || (measured.rehearsed.passes() && measured.on_device.passes());
    if (measured.rehearsed.passes()) {
      sound_ = last_;
    }
    if (is_searching_on_cpu_) {
      // It could not reproduce a failure that only the device has, so it is told its own result.
      if (std::optional<Proposal> proposal =
              on_cpu_->propose({measured.rehearsed.only(samples_), last.is_acceptable})) {
        return on_device(std::dynamic_pointer_cast<EngineUnderTest>(proposal->model),
                         std::move(proposal->changes));
      }
      is_searching_on_cpu_ = false;
    } else if (!measured.rehearsed.passes()) {
      return std::nullopt;
    }
    return widen_blamed();
  }

  std::vector<StressResult> stress(const ModelUnderTest& repaired) override {
    return on_cpu_ ? on_cpu_->stress(repaired) : std::vector<StressResult>();
  }

  std::vector<std::string> notes() const override {
    return on_cpu_ ? on_cpu_->notes() : std::vector<std::string>();
  }

  void explain_failure(CheckResult& result) override {
    if (fails_only_on_device()) {
      result.findings = model_of(*sound_).device_findings();
      result.notes.emplace_back(
          "no repair was found for the device, though without <<device>> there is a model that "
          "passes");
    } else if (on_cpu_) {
      on_cpu_->explain_failure(result);
    } else {
      original_.diagnose(result);
    }
  }

 private:
  struct Variant {
    std::shared_ptr<DeviceUnderTest> model;  // null for the original
    std::vector<Change> changes;
  };

  DeviceUnderTest& model_of(const Variant& variant) const {
    return variant.model ? *variant.model : original_;
  }

  bool fails_only_on_device() const { return sound_ && !has_passed_; }

  Proposal on_device(std::shared_ptr<EngineUnderTest> rehearsal, std::vector<Change> changes) {
    last_ = {std::make_shared<DeviceUnderTest>(std::move(rehearsal)), std::move(changes)};
    return {last_.model, last_.changes};
  }

  std::optional<Proposal> widen_blamed() {
    if (!fails_only_on_device() || !options_.allows_float32 || ++rounds_ > kMostWideningRounds) {
      return std::nullopt;
    }
    DeviceUnderTest& model = model_of(*sound_);
    std::vector<Finding> findings = model.device_findings();
    std::erase_if(findings, [](const Finding& finding) {
      return finding.cause != Cause::Miscompute || !finding.is_repairable;
    });
    if (findings.empty()) {
      return std::nullopt;
    }
    std::vector<Change> changes = sound_->changes;
    for (const Finding& finding : findings) {
      changes.push_back({"float32", finding.cause, finding.node,
                         fmt::format("Kept {} in float32.", listed(finding.nodes, 4)),
                         finding.nodes, finding.message.substr(0, finding.message.find('\n'))});
    }
    return on_device(model.widened(findings), std::move(changes));
  }

  DeviceUnderTest& original_;
  SampleIds samples_;
  const RepairOptions& options_;
  std::unique_ptr<RepairSearch> on_cpu_;  // null if the model has no remedies
  bool is_searching_on_cpu_;
  Variant last_;
  std::optional<Variant> sound_;  // the last that passed on the CPU
  bool has_passed_ = false;       // on both
  int rounds_ = 0;
};

}  // namespace

std::unique_ptr<RepairSearch> search_device_repairs(DeviceUnderTest& model,
                                                    const SampleIds& samples,
                                                    const RepairOptions& options) {
  return std::make_unique<DeviceSearch>(model, samples, options);
}

}  // namespace plumb
