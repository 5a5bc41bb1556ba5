#include "targets/python_target.h"

#include <fmt/core.h>

#include "data/paths.h"
#include "support/files.h"
#include "support/signals.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr std::string_view kRunnerSource =
#include "targets/run_model.py.inc"
    ;

std::vector<std::string> runner_words(const RuntimeOptions& options,
                                      const TemporaryFolder& scratch) {
  const std::string script = join_path(scratch.path(), "run_model.py");
  write_file(script, kRunnerSource);
  const std::string usual = options.default_python.empty() ? "python3" : options.default_python;
  std::vector<std::string> words = {options.python.value_or(usual), script, options.kind(),
                                    "--target=" + options.argument()};
  for (const std::string& setting : options.settings) {
    words.push_back("--option=" + setting);
  }
  return words;
}

class PythonRuntime final : public CommandRuntime {
 public:
  PythonRuntime(const TargetTraits& target, const RuntimeOptions& options,
                const TemporaryFolder& scratch)
      : CommandRuntime(runner_words(options, scratch), options, scratch),
        target_(target),
        options_(options) {}

  std::string name() const override { return std::string(target_.title); }
  bool reads_onnx() const override { return target_.reads_onnx; }
  bool can_feed_back() const override { return true; }

  std::string advice_on_calling() const override {
    return "Check that the device works from that Python, at this precision and with the same "
           "runtime options.";
  }

  /// Without the settings' values, which may be secrets.
  std::optional<Reproducer> reproducer(const std::string& precision) const override {
    const std::string device = options_.argument();
    std::string words =
        fmt::format("{}{} --precision {}", options_.kind(),
                    device.empty() ? "" : " --target " + shell_word(device), precision);
    for (const std::string& setting : options_.settings) {
      const auto [name, value] = split_setting(setting);
      words += " " + shell_word(fmt::format("--option={}{}", name, value.empty() ? "" : "=..."));
    }
    return Reproducer{kRunnerSource, words};
  }

 private:
  TargetTraits target_;
  RuntimeOptions options_;
};

}  // namespace

std::unique_ptr<Runtime> PythonTarget::open_runtime(const RuntimeOptions& options,
                                                    const TemporaryFolder& scratch) const {
  return std::make_unique<PythonRuntime>(traits(), options, scratch);
}

Advice PythonTarget::advise(const Export& model) const {
  Advice advice;
  if (model.plan == nullptr) {
    advice.notes = {note_on_floats(model.graph)};
    std::erase(advice.notes, "");
  }
  return advice;
}

}  // namespace plumb
