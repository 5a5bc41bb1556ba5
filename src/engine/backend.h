#pragma once

// What is particular to one kind of device. Tracing, constant folding, fusion, views and the
// lifetimes of buffers are the same for all, and are the planner's.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace plumb {

class Stream;

enum class DeviceKind : uint8_t {
  Cpu,
  DiscreteGpu,
  IntegratedGpu,
  VirtualGpu,
  SoftwareDriver,  ///< It computes on the CPU, far more slowly than plumb's own kernels.
};

struct DeviceInfo {
  std::string id;  ///< What `open_backend` takes: "cpu" or "vulkan:0".
  std::string name;
  std::string driver;  ///< With its version.
  DeviceKind kind = DeviceKind::Cpu;
  int64_t memory_bytes = 0;
  bool has_half_arithmetic = false;
  bool has_integer_dot_products = false;
  bool has_cooperative_matrices = false;  ///< And this build has the shaders for them.
  std::string obstacle;                   ///< Why plumb cannot use it. Empty if it can.
};

/// Compiles plans for one device. Engines and threads may share it.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceInfo& device() const = 0;

  /// Each context has a stream of its own, which the backend outlives.
  virtual std::unique_ptr<Stream> open_stream() const = 0;

  bool is_cpu() const { return device().kind == DeviceKind::Cpu; }
};

std::shared_ptr<const Backend> cpu_backend();

/// The CPU, and then every Vulkan device. Without a driver, that is the CPU alone.
std::vector<DeviceInfo> list_devices();

/// For "cpu", "vulkan:N" or "vulkan", which prefers a real GPU to a software driver. Fails, naming
/// the cause, if there is no such device or plumb cannot use it.
std::shared_ptr<const Backend> open_backend(std::string_view choice);

}  // namespace plumb
