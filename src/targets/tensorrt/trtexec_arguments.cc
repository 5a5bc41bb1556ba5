#include "targets/tensorrt/trtexec_arguments.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "data/paths.h"
#include "precision/plan.h"
#include "support/error.h"
#include "support/text.h"
#include "targets/tensorrt/trtexec_flags.h"

namespace plumb {
namespace {

/// plumb sets these to control inputs and outputs. A user's value would break the comparison.
constexpr std::array<std::string_view, 15> kReservedFlags = {
    "--onnx",           "--saveEngine",      "--loadEngine",     "--loadInputs",
    "--shapes",         "--minShapes",       "--optShapes",      "--maxShapes",
    "--inputIOFormats", "--outputIOFormats", "--exportOutput",   "--dumpRawBindingsToFile",
    "--buildOnly",      "--skipInference",   "--noDataTransfers"};

/// Whether trtexec would bind an input of this type as float32, unless told otherwise.
bool is_rebound(DType type, const TrtexecHelp& help) {
  if (type == DType::Int8) {
    return help.is_before(10, 1);
  }
  return type == DType::Float16 ? help.is_before(8)
                                : type != DType::Float32 && help.is_before(7, 1);
}

/// --inputIOFormats must list every input, so it is given for all if any needs it.
void add_input_formats(const Graph& graph, const TrtexecHelp& help,
                       std::vector<std::string>& flags) {
  const auto rebound = std::find_if(graph.inputs().begin(), graph.inputs().end(), [&](ValueId id) {
    return is_rebound(graph.value(id).dtype, help);
  });
  if (rebound == graph.inputs().end()) {
    return;
  }
  std::vector<std::string> formats;
  for (const ValueId id : graph.inputs()) {
    const DType type = help.bound_type(graph.value(id).dtype);
    if ((type == DType::Bool || type == DType::UInt8) && help.is_before(9)) {
      fail(ErrorKind::Unsupported,
           "plumb cannot feed the tensor '{}' through this trtexec. That needs --inputIOFormats, "
           "which has no word for {}, the type of '{}'; use TensorRT 10 or later",
           graph.value(*rebound).name, name_of(type), graph.value(id).name);
    }
    formats.push_back(fmt::format(
        "{}:chw", is_float(type) ? NumberFormat(type).name() : std::string(name_of(type))));
  }
  flags.push_back("--inputIOFormats=" + join(formats, ","));
}

}  // namespace

/// trtexec runs in a folder of its own, so a file that a flag names gets its full path.
std::vector<std::string> trtexec_user_flags(const std::vector<std::string>& settings) {
  std::vector<std::string> flags;
  for (const std::string& setting : settings) {
    const auto [name, value] = split_setting(setting);
    if (setting == kTf32Setting) {
      continue;
    }
    if (!name.starts_with("--")) {
      fail(ErrorKind::Usage,
           "a runtime option for trtexec is one of its flags, such as --useDLACore=0");
    }
    if (std::count(kReservedFlags.begin(), kReservedFlags.end(), name) > 0) {
      fail(ErrorKind::Usage,
           "{} cannot be a runtime option, since plumb chooses trtexec's inputs and outputs itself",
           name);
    }
    flags.push_back(is_file(value) ? name + "=" + std::filesystem::absolute(value).string()
                                   : setting);
  }
  return flags;
}

TrtexecArguments::TrtexecArguments(const TrtexecHelp& help, std::vector<std::string> user_flags,
                                   bool allows_tf32)
    : help_(help),
      user_flags_(std::move(user_flags)),
      turns_tf32_off_(help.lists("--noTF32") && !allows_tf32) {}

bool TrtexecArguments::is_from_user(std::string_view flag) const {
  return std::any_of(user_flags_.begin(), user_flags_.end(),
                     [&](const std::string& word) { return split_setting(word).first == flag; });
}

/// The DLA, and the flags that let the builder choose types, do not go with strong typing.
bool TrtexecArguments::is_strongly_typed() const {
  const std::array<std::string_view, 5> weak = {"--useDLACore", "--fp16", "--bf16", "--int8",
                                                "--best"};
  return help_.lists("--stronglyTyped") &&
         std::none_of(weak.begin(), weak.end(), [&](auto flag) { return is_from_user(flag); });
}

std::vector<std::string> TrtexecArguments::building_flags(const RuntimeJob& job) const {
  std::vector<std::string> flags = {"--onnx=" + job.model};
  if (help_.lists("--explicitBatch")) {
    flags.emplace_back("--explicitBatch");
  }
  if (turns_tf32_off_) {
    flags.emplace_back("--noTF32");
  }
  add_input_formats(job.graph, help_, flags);
  if (job.precision == "fp32" || !help_.lists("--fp16")) {
    return flags;
  }
  if (is_strongly_typed()) {
    flags.emplace_back("--stronglyTyped");
    return flags;
  }
  if (!help_.lists("--" + job.precision)) {
    fail(ErrorKind::Unsupported, "this trtexec has no --{}; use TensorRT 10 or later",
         job.precision);
  }
  flags.push_back("--" + job.precision);
  if (job.precision != "int8" && help_.lists("--layerPrecisions")) {
    const std::vector<std::string> pins = trtexec_pins(job.graph);
    flags.insert(flags.end(), pins.begin(), pins.end());
  }
  return flags;
}

std::vector<std::string> TrtexecArguments::completed(std::vector<std::string> flags,
                                                     bool is_timed) const {
  if (is_timed) {
    flags.insert(flags.end(), {"--iterations=10", "--warmUp=200", "--duration=1"});
  } else {
    flags.insert(flags.end(), {"--iterations=1", "--warmUp=0", "--duration=0"});
  }
  // From 11.0, the results would otherwise stay on the GPU, and unfilled memory be dumped.
  if (help_.lists("--includeDataTransfers")) {
    flags.emplace_back("--includeDataTransfers");
  }
  // A flag that is given twice is fatal.
  std::erase_if(flags,
                [&](const std::string& word) { return is_from_user(split_setting(word).first); });
  flags.insert(flags.end(), user_flags_.begin(), user_flags_.end());
  return flags;
}

}  // namespace plumb
