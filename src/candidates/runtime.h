#pragma once

// Other runtimes. Each runs in another process, so that its crash is a finding and any installed
// version will do.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "candidates/process.h"
#include "graph/graph.h"

namespace plumb {

struct RuntimeOptions {
  std::string choice;  ///< "KIND[:ARGUMENT]", such as "exec:./run_on_board.sh". Empty for none.
  std::optional<std::string> python;       ///< The user's choice.
  std::optional<int64_t> timeout_seconds;  ///< For each process.
  /// Flags, or NAME=VALUE for a provider or a device. The values may be secrets.
  std::vector<std::string> settings;
  std::string default_python;  ///< If empty, python3.

  std::string kind() const;
  std::string argument() const;
  double timeout() const { return static_cast<double>(timeout_seconds.value_or(1800)); }
};

/// The name and the value of a setting. Without an equals sign, it is all name.
std::pair<std::string, std::string> split_setting(const std::string& setting);

/// One build: for each .npz in `inputs`, one of that name is wanted in `outputs`.
struct RuntimeJob {
  const Graph& graph;  ///< What the file holds.
  std::string model;
  std::string inputs;
  std::string outputs;
  std::string precision;  ///< Of the whole model: "fp32", "fp16", "bf16" or "int8".
  bool is_timed = false;  ///< The latency on the first sample is wanted too.
};

/// The exit status by which a runner says that no model at all could run: sysexits' EX_CONFIG.
inline constexpr int kCannotRunStatus = 78;

/// The prefix of the line in a runner's output that names the runtime, its version and its device.
inline constexpr std::string_view kRuntimeLine = "runtime: ";

/// The prefix of a line that says what work fell back to another device than the one named.
inline constexpr std::string_view kFallbackLine = "fallback: ";

/// The prefix of a line that gives the median time of one run, in milliseconds.
inline constexpr std::string_view kLatencyLine = "latency: ";

/// Among the inputs, a JSON list of the outputs that become inputs of the next sample, where that
/// lacks them. Those outputs are not written.
inline constexpr std::string_view kFeedbackFile = "feedback.json";

/// A script with which a vendor can run a model again, without plumb.
struct Reproducer {
  std::string_view source;  ///< Python, which takes MODEL IN_DIR OUT_DIR after `arguments`.
  std::string arguments;
};

class Runtime {
 public:
  virtual ~Runtime() = default;

  /// What messages call it: its product's name, or "the runtime".
  virtual std::string name() const = 0;
  /// A sentence for a user whose runtime fails on every model.
  virtual std::string advice_on_calling() const = 0;
  virtual bool reads_onnx() const { return true; }
  /// Whether it reads `kFeedbackFile`.
  virtual bool can_feed_back() const { return false; }
  virtual ProcessExit run(const RuntimeJob& job) = 0;

  virtual std::optional<Reproducer> reproducer(const std::string& /*precision*/) const {
    return std::nullopt;
  }
};

/// The scratch folder outlives the runtime.
using RuntimeOpener =
    std::function<std::unique_ptr<Runtime>(const RuntimeOptions&, const TemporaryFolder& scratch)>;

/// A program that takes MODEL.onnx IN_DIR OUT_DIR after `words`. For each .npz in IN_DIR it writes
/// one of that name in OUT_DIR, with every output of the graph, which may be flat. It finds the
/// precision and the time limit in $PLUMB_PRECISION and $PLUMB_TIMEOUT, and $PLUMB_TIMING is 1 if a
/// latency is wanted. It may print the lines above.
class CommandRuntime : public Runtime {
 public:
  CommandRuntime(std::vector<std::string> words, const RuntimeOptions& options,
                 const TemporaryFolder& scratch)
      : launch_{.words = std::move(words), .timeout_seconds = options.timeout()},
        scratch_(scratch) {}

  std::string name() const override { return "the runtime"; }
  std::string advice_on_calling() const override;
  ProcessExit run(const RuntimeJob& job) final;

 private:
  Launch launch_;
  const TemporaryFolder& scratch_;
};

/// For "exec:COMMAND".
std::unique_ptr<Runtime> open_command(const RuntimeOptions& options,
                                      const TemporaryFolder& scratch);

}  // namespace plumb
