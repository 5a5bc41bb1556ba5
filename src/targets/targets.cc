#include "targets/targets.h"

#include <array>

#include <algorithm>
#include "support/error.h"
#include "support/text.h"

namespace plumb {

void refuse_if(bool is_asked, std::string_view target, std::string_view what) {
  if (is_asked) {
    fail(ErrorKind::Usage, "{} has no {}; leave that out, or the choice of runtime", target, what);
  }
}

std::span<const Target* const> vendor_targets() {
  static const std::array targets = {&onnxruntime_target(), &openvino_target(), &tensorrt_target(),
                                     &tidl_target()};
  return targets;
}

const Target& target_named(std::string_view name) {
  static const Target own;
  for (const Target* target : vendor_targets()) {
    if (target->traits().name == name) {
      return *target;
    }
  }
  if (!name.empty() && name != own.traits().name) {
    fail(ErrorKind::Usage, "<<for>>: there is no target '{}'", name);
  }
  return own;
}

const Target& target_with(bool TargetTraits::*trait, bool value) {
  const std::span<const Target* const> targets = vendor_targets();
  return **std::find_if(targets.begin(), targets.end(),
                        [&](const Target* target) { return target->traits().*trait == value; });
}

const Target* target_running(const RuntimeOptions& options) {
  for (const Target* target : vendor_targets()) {
    if (!options.kind().empty() && target->traits().runtime == options.kind()) {
      return target;
    }
  }
  return nullptr;
}

std::unique_ptr<Runtime> open_runtime(const RuntimeOptions& options,
                                      const TemporaryFolder& scratch) {
  if (const Target* target = target_running(options)) {
    return target->open_runtime(options, scratch);
  }
  if (options.kind() != "exec") {
    fail(ErrorKind::Usage, "there is no runtime '{}'; choose {}", options.choice,
         runtime_choices());
  }
  return open_command(options, scratch);
}

std::string runtime_choices() {
  std::vector<std::string> choices;
  for (const Target* target : vendor_targets()) {
    if (const TargetTraits traits = target->traits(); !traits.runtime.empty()) {
      choices.push_back(fmt::format("{}[:{}]", traits.runtime, traits.runtime_argument));
    }
  }
  return join(choices, ", ") + " or exec:COMMAND";
}

std::unique_ptr<Project> open_project(const std::string& path) {
  for (const Target* target : vendor_targets()) {
    if (std::unique_ptr<Project> project = target->open_project(path)) {
      return project;
    }
  }
  return nullptr;
}

}  // namespace plumb
