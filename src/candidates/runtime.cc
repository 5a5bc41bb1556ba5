#include "candidates/runtime.h"

#include <cmath>

#include "candidates/trtexec.h"
#include "data/paths.h"
#include "support/error.h"
#include "support/files.h"
#include "support/signals.h"
#include "support/text.h"

namespace plumb {
namespace {

/// A program that takes MODEL.onnx IN_DIR OUT_DIR as its last arguments.
class CommandRuntime final : public Runtime {
 public:
  CommandRuntime(std::string name, std::string advice, Launch launch,
                 const TemporaryFolder& scratch)
      : name_(std::move(name)),
        advice_(std::move(advice)),
        launch_(std::move(launch)),
        scratch_(scratch) {}

  std::string name() const override { return name_; }
  std::string advice_on_calling() const override { return advice_; }

  ProcessExit run(const RuntimeJob& job) override {
    Launch launch = launch_;
    launch.words.insert(launch.words.end(), {job.model, job.inputs, job.outputs});
    // A script that goes to another machine passes these on. Its time-out is the later one, so
    // that a hang is reported as a hang.
    launch.variables = {"PLUMB_PRECISION=" + job.precision,
                        fmt::format("PLUMB_TIMEOUT={:.0f}", std::ceil(launch.timeout_seconds) + 1)};
    return run_process(launch, scratch_);
  }

 private:
  std::string name_;
  std::string advice_;
  Launch launch_;
  const TemporaryFolder& scratch_;
};

}  // namespace

std::pair<std::string, std::string> split_setting(const std::string& setting) {
  const size_t equals = setting.find('=');
  return {setting.substr(0, equals), equals == std::string::npos ? "" : setting.substr(equals + 1)};
}

std::string_view runner_source() {
  return
#include "candidates/run_model.py.inc"
      ;
}

std::unique_ptr<Runtime> open_runtime(const RuntimeOptions& options,
                                      const TemporaryFolder& scratch) {
  const size_t colon = options.choice.find(':');
  const std::string kind = lowercase(options.choice.substr(0, colon));
  const std::string rest = colon == std::string::npos ? "" : options.choice.substr(colon + 1);
  Launch launch{.timeout_seconds = options.timeout_seconds};

  if (kind == "trtexec") {
    return open_trtexec(rest.empty() ? "trtexec" : rest, options, scratch);
  }
  if (kind == "exec") {
    launch.words = split_command(rest);
    if (launch.words.empty()) {
      fail(ErrorKind::Usage, "exec: needs a command, as in \"exec:./run_on_board.sh\"");
    }
    if (!options.settings.empty()) {
      fail(ErrorKind::Usage, "exec: takes no runtime options; write them into its command");
    }
    return std::make_unique<CommandRuntime>("the runtime",
                                            "It is called with MODEL.onnx IN_DIR OUT_DIR, and for "
                                            "each .npz in IN_DIR must write one of "
                                            "that name in OUT_DIR, with every output.",
                                            launch, scratch);
  }
  if (kind != "onnxruntime" && kind != "openvino") {
    fail(ErrorKind::Usage,
         "there is no runtime '{}'; choose onnxruntime[:PROVIDER], openvino[:DEVICE], "
         "trtexec[:PATH] or exec:COMMAND",
         options.choice);
  }
  const std::string script = join_path(scratch.path(), "run_model.py");
  write_file(script, runner_source());
  launch.words = {options.python, script, kind, "--target=" + rest};
  for (const std::string& setting : options.settings) {
    launch.words.push_back("--option=" + setting);
  }
  return std::make_unique<CommandRuntime>(
      kind == "openvino" ? "OpenVINO" : "ONNX Runtime",
      "Check that the device works from that Python, at this precision and with the same runtime "
      "options.",
      launch, scratch);
}

}  // namespace plumb
