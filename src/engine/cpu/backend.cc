#include "engine/backend.h"

#include "engine/attention.h"
#include "engine/compiler.h"
#include "engine/cpu/chaining.h"
#include "engine/cpu/lower.h"
#include "kernels/attention.h"
#include "kernels/targets.h"

namespace plumb {
namespace {

class CpuCompiler final : public Compiler {
 public:
  CpuCompiler(const EngineOptions& options, ThreadPool& pool)
      : builder_(options, pool), uses_kernels_(options.kernels) {}

  PlanBuilder& builder() override { return builder_; }

  std::vector<Group> join(Lowering& lowering, std::vector<Group> groups,
                          const std::vector<bool>& is_kept) override {
    const auto occupies_all_threads = [this](const MatMulSizes& scores) {
      return Attention::task_count(element_count(scores.batch), scores.m) >= builder_.threads();
    };
    return join_attention(lowering, chain_groups(lowering, std::move(groups), is_kept), is_kept,
                          occupies_all_threads);
  }

  void lower(Lowering& lowering, const Group& group) override { lower_on_cpu(lowering, group); }
  void lower_on_cpu(Lowering& lowering, const Group& group) override {
    lower_group(lowering, group, uses_kernels_);
  }

  void bring_to_host(Lowering& /*lowering*/, const Terms& /*terms*/) override {}
  void finish(Plan& plan) override { std::move(builder_).finish(plan); }

 private:
  PlanBuilder builder_;
  bool uses_kernels_;
};

class CpuStream final : public Stream {
 public:
  std::unique_ptr<Compiler> compiler(const EngineOptions& options, ThreadPool& pool) override {
    return std::make_unique<CpuCompiler>(options, pool);
  }
};

class CpuBackend final : public Backend {
 public:
  const DeviceInfo& device() const override { return device_; }
  std::unique_ptr<Stream> open_stream() const override { return std::make_unique<CpuStream>(); }

 private:
  DeviceInfo device_{.id = "cpu", .name = "CPU", .driver = simd_targets().front()};
};

}  // namespace

std::shared_ptr<const Backend> cpu_backend() {
  static const auto backend = std::make_shared<const CpuBackend>();
  return backend;
}

}  // namespace plumb
