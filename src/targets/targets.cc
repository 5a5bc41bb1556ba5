#include "targets/targets.h"

#include <algorithm>
#include <array>

#include "formats/load_model.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

template <typename Format>
std::vector<const Format*> formats_of_all(const Format* (Target::*format_of)() const) {
  std::vector<const Format*> formats;
  for (const Target* target : vendor_targets()) {
    if (const Format* format = (target->*format_of)()) {
      formats.push_back(format);
    }
  }
  return formats;
}

}  // namespace

void refuse_if(bool is_asked, std::string_view target, std::string_view what) {
  if (is_asked) {
    fail(ErrorKind::Usage, "{} has no {}; leave that out, or the choice of runtime", target, what);
  }
}

std::span<const Target* const> vendor_targets() {
  static const std::array targets = {&onnxruntime_target(), &openvino_target(), &tidl_target(),
                                     &tensorrt_target(), &litert_target()};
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

Model load_model_or_project(const std::string& path, const LoadOptions& options) {
  for (const Target* target : vendor_targets()) {
    if (std::optional<Model> model = target->load_model(path, options)) {
      return std::move(*model);
    }
  }
  return load_model(path, options);
}

SampleFormats sample_formats() {
  return formats_of_all(&Target::sample_format);
}

std::vector<const DumpFormat*> dump_formats() {
  return formats_of_all(&Target::dump_format);
}

std::vector<std::string> trace_formats() {
  std::vector<std::string> names = {"npy"};
  for (const DumpFormat* format : dump_formats()) {
    names.emplace_back(format->name());
  }
  std::erase(names, "");
  return names;
}

const DumpFormat* trace_format_named(const std::string& name) {
  for (const DumpFormat* format : dump_formats()) {
    if (!name.empty() && format->name() == name) {
      return format;
    }
  }
  if (name != trace_formats().front()) {
    fail(ErrorKind::Usage, "<<trace-format>>: there is no format '{}'; there are {}", name,
         join(trace_formats(), ", "));
  }
  return nullptr;
}

}  // namespace plumb
