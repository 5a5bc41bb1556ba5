#include "candidates/runtime.h"

#include <cmath>

#include "support/error.h"
#include "support/text.h"

namespace plumb {

std::string RuntimeOptions::kind() const {
  return lowercase(choice.substr(0, choice.find(':')));
}

std::string RuntimeOptions::argument() const {
  const size_t colon = choice.find(':');
  return colon == std::string::npos ? "" : choice.substr(colon + 1);
}

std::pair<std::string, std::string> split_setting(const std::string& setting) {
  const size_t equals = setting.find('=');
  return {setting.substr(0, equals), equals == std::string::npos ? "" : setting.substr(equals + 1)};
}

std::string CommandRuntime::advice_on_calling() const {
  return "It is called with MODEL.onnx IN_DIR OUT_DIR, and for each .npz in IN_DIR must write one "
         "of that name in OUT_DIR, with every output.";
}

ProcessExit CommandRuntime::run(const RuntimeJob& job) {
  Launch launch = launch_;
  launch.words.insert(launch.words.end(), {job.model, job.inputs, job.outputs});
  // A script that runs on another machine passes these on. Its time-out is a second longer than
  // plumb's, so that plumb reports a hang as a time-out and not as the script's failure.
  launch.variables = {"PLUMB_PRECISION=" + job.precision,
                      fmt::format("PLUMB_TIMEOUT={:.0f}", std::ceil(launch.timeout_seconds) + 1),
                      fmt::format("PLUMB_TIMING={:d}", job.is_timed)};
  return run_process(launch, scratch_);
}

std::unique_ptr<Runtime> open_command(const RuntimeOptions& options,
                                      const TemporaryFolder& scratch) {
  std::vector<std::string> words = split_command(options.argument());
  if (words.empty()) {
    fail(ErrorKind::Usage, "exec: needs a command, as in \"exec:./run_on_board.sh\"");
  }
  if (!options.settings.empty()) {
    fail(ErrorKind::Usage, "exec: takes no runtime options; write them into its command");
  }
  return std::make_unique<CommandRuntime>(std::move(words), options, scratch);
}

}  // namespace plumb
