#include "diagnose/faulty_device.h"

#include "engine/compiler.h"

namespace plumb::testing {
namespace {

class FaultyCompiler final : public Compiler {
 public:
  FaultyCompiler(std::unique_ptr<Compiler> cpu, const DeviceFault& fault)
      : cpu_(std::move(cpu)), fault_(fault) {}

  PlanBuilder& builder() override { return cpu_->builder(); }

  std::vector<Group> join(Lowering& /*lowering*/, std::vector<Group> groups,
                          const std::vector<bool>& /*is_kept*/) override {
    return groups;
  }

  void lower(Lowering& lowering, const Group& group) override {
    cpu_->lower(lowering, group);
    if (!strikes(lowering.trace, group)) {
      return;
    }
    const Term result = group.last().outputs[0];
    const View own = builder().clone(lowering.view(result), lowering.view(result).order());
    const size_t count = element_count(own.shape);
    builder().emit("fault", {own}, [harm = fault_.harm, count](const StepArguments& arguments) {
      harm({arguments.floats(0), count});
    });
    builder().round(own, lowering.trace.dtype(result));
    lowering.define(result, own);
  }

  void lower_on_cpu(Lowering& lowering, const Group& group) override {
    cpu_->lower(lowering, group);
  }
  void bring_to_host(Lowering& /*lowering*/, const Terms& /*terms*/) override {}
  void finish(Plan& plan) override { cpu_->finish(plan); }

 private:
  bool strikes(const Trace& trace, const Group& group) const {
    size_t steps = 0;
    bool is_hit = false;
    for_each_step(group, [&](const Trace::Step& step) {
      const bool is_half = trace.dtype(step.outputs[0]) == DType::Float16;
      ++steps;
      is_hit = is_hit || (step.op->type() == fault_.op && (is_half || !fault_.needs_half));
    });
    if (fault_.op.empty()) {
      is_hit = trace.dtype(group.last().outputs[0]) == DType::Float16;
    }
    return fault_.harm && is_hit && (steps > 1 || !fault_.needs_fusion);
  }

  std::unique_ptr<Compiler> cpu_;
  const DeviceFault& fault_;
};

class FaultyStream final : public Stream {
 public:
  explicit FaultyStream(const DeviceFault& fault) : fault_(fault) {}

  std::unique_ptr<Compiler> compiler(const EngineOptions& options, ThreadPool& pool) override {
    return std::make_unique<FaultyCompiler>(cpu_->compiler(options, pool), fault_);
  }

 private:
  std::unique_ptr<Stream> cpu_ = cpu_backend()->open_stream();
  const DeviceFault& fault_;
};

class FaultyDevice final : public Backend {
 public:
  explicit FaultyDevice(DeviceFault fault) : fault_(std::move(fault)) {}

  const DeviceInfo& device() const override { return device_; }
  std::unique_ptr<Stream> open_stream() const override {
    return std::make_unique<FaultyStream>(fault_);
  }

 private:
  DeviceInfo device_{.id = "stand-in", .name = "Stand-in", .kind = DeviceKind::DiscreteGpu};
  DeviceFault fault_;
};

}  // namespace

std::shared_ptr<const Backend> faulty_device(DeviceFault fault) {
  return std::make_shared<FaultyDevice>(std::move(fault));
}

}  // namespace plumb::testing
