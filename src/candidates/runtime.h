#pragma once

// Other runtimes. Each runs in another process, so that its crash is a finding and any installed
// version will do.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "candidates/process.h"
#include "graph/graph.h"

namespace plumb {

struct RuntimeOptions {
  /// "onnxruntime[:PROVIDER]", "openvino[:DEVICE]", "trtexec[:PATH]" or "exec:COMMAND".
  std::string choice;
  std::string python = "python3";
  double timeout_seconds = 1800;  ///< For each process.

  /// Flags of trtexec, or NAME=VALUE for a provider or a device. The values may be secrets.
  std::vector<std::string> settings;
};

/// The one setting that is plumb's own. It leaves TF32 on, as NVIDIA's runtimes do by default.
inline constexpr std::string_view kTf32Setting = "tf32";

/// The name and the value of a setting. Without an equals sign, it is all name.
std::pair<std::string, std::string> split_setting(const std::string& setting);

/// One build: for each .npz in `inputs`, one of that name is wanted in `outputs`.
struct RuntimeJob {
  const Graph& graph;  ///< What the file holds.
  std::string model;
  std::string inputs;
  std::string outputs;
  std::string precision;  ///< Of the whole model: "fp32", "fp16", "bf16" or "int8".
};

/// The exit status by which a runner says that no model at all could run: sysexits' EX_CONFIG.
inline constexpr int kCannotRunStatus = 78;

/// A line of a runner's output that starts so describes the runtime, its version and its device.
inline constexpr std::string_view kRuntimeLine = "runtime: ";

/// One that starts so says what work was left to another device than the one named.
inline constexpr std::string_view kFallbackLine = "fallback: ";

class Runtime {
 public:
  virtual ~Runtime() = default;

  /// What a sentence calls it: "ONNX Runtime", or "the runtime".
  virtual std::string name() const = 0;
  /// A sentence for a user whose runtime fails on every model.
  virtual std::string advice_on_calling() const = 0;
  virtual ProcessExit run(const RuntimeJob& job) = 0;
};

/// `scratch` must outlive the runtime. Fails on a choice that names none.
std::unique_ptr<Runtime> open_runtime(const RuntimeOptions& options,
                                      const TemporaryFolder& scratch);

/// The text of python/runners/run_model.py.
std::string_view runner_source();

}  // namespace plumb
