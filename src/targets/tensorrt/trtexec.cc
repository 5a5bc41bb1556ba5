#include "targets/tensorrt/trtexec.h"

#include <algorithm>
#include <filesystem>

#include "data/paths.h"
#include "support/error.h"
#include "support/signals.h"
#include "support/text.h"
#include "targets/tensorrt/trtexec_arguments.h"
#include "targets/tensorrt/trtexec_bindings.h"
#include "targets/tensorrt/trtexec_flags.h"

namespace plumb {
namespace {

constexpr std::string_view kEngineFile = "model.engine";

/// In the order of the graph's inputs, in which the session wrote them.
std::vector<Operand> read_sample(const std::string& path, const Graph& graph) {
  const NpzReader reader(path, graph.limits());
  std::vector<Operand> inputs;
  for (const ValueId id : graph.inputs()) {
    const std::string& name = graph.value(id).name;
    if (name.find_first_of(",'") != std::string::npos) {
      fail(ErrorKind::Unsupported,
           "plumb cannot feed the tensor '{}' through trtexec, whose flags have no way to spell a "
           "comma or a quote; rename it",
           name);
    }
    const auto key = std::find(reader.keys().begin(), reader.keys().end(), name);
    const Tensor tensor = reader.read(static_cast<size_t>(key - reader.keys().begin()));
    inputs.push_back({tensor.dtype(), tensor.shape(), tensor});
  }
  return inputs;
}

/// Whether the build log says that a layer fell back from the DLA to the GPU. Constant layers do
/// not count, since they compute nothing.
bool falls_back_from_dla(std::string_view log) {
  for (const std::string& line : split(log, "\n")) {
    const auto has = [&](std::string_view words) { return line.find(words) != std::string::npos; };
    if ((has("falling back to GPU") || has("device type to GPU")) && !has("(CONSTANT)") &&
        !has("[Constant]")) {
      return true;
    }
  }
  return false;
}

/// The median of the GPU's compute time in trtexec's summary, as a runner's line. TensorRT 7 writes
/// "median: 1.5 ms" some lines below the title, and later releases "median = 1.5 ms" beside it.
std::string latency_line_of(std::string_view log) {
  const size_t median = log.find("median", log.find("] GPU Compute"));
  const size_t end = log.find("ms", median);
  if (end == std::string_view::npos) {
    return "";
  }
  const size_t start = log.find_last_of(":=", end) + 1;
  return fmt::format("{}{}\n", kLatencyLine, trimmed(log.substr(start, end - start)));
}

TrtexecHelp ask_for_help(const std::string& program, double timeout_seconds,
                         const TemporaryFolder& scratch) {
  ProcessExit ending;
  try {
    ending = run_process({{program, "--help"}, {}, "", timeout_seconds}, scratch);
  } catch (const Error& error) {
    fail(error.kind(), "{}; put trtexec on the PATH, or name it with <<on trtexec:PATH>>",
         error.what());
  }
  TrtexecHelp help(ending.output);
  if (!help.lists("--onnx") || !help.lists("--loadInputs") || !help.lists("--exportOutput")) {
    fail(ErrorKind::Usage,
         "`{} --help` {} without listing --onnx, --loadInputs and --exportOutput; TensorRT 7 or "
         "later is needed. It printed: {}",
         program, ending.describe(), ending.output.substr(0, 300));
  }
  return help;
}

class Trtexec final : public Runtime {
 public:
  Trtexec(const std::string& program, const RuntimeOptions& options, const TemporaryFolder& scratch)
      : program_(program.find('/') == std::string::npos
                     ? program
                     : std::filesystem::absolute(program).string()),
        timeout_seconds_(options.timeout()),
        scratch_(scratch),
        folder_(join_path(scratch.path(), "trtexec")),
        user_flags_(trtexec_user_flags(options.settings)),
        help_(ask_for_help(program_, timeout_seconds_, scratch)),
        arguments_(help_, user_flags_,
                   std::count(options.settings.begin(), options.settings.end(), kTf32Setting) > 0) {
  }

  std::string name() const override { return "TensorRT"; }
  std::string advice_on_calling() const override {
    return "Check that trtexec builds a small model on this machine, with the same runtime "
           "options.";
  }

  ProcessExit run(const RuntimeJob& job) override {
    std::filesystem::remove_all(folder_);
    make_folder(folder_);
    TrtexecBindings bindings(job.graph, help_, folder_);
    const std::vector<std::string> loading = {fmt::format("--loadEngine={}", kEngineFile)};
    std::optional<std::string> built_shapes;
    bool falls_back = false;
    ProcessExit ending;
    for (const std::string& sample : list_folder(job.inputs)) {
      const std::vector<Operand> inputs = read_sample(join_path(job.inputs, sample), job.graph);
      const std::string shapes = trtexec_shapes(job.graph, inputs);
      const std::vector<std::string> feeding = bindings.write_inputs(inputs);
      ending = launch(built_shapes == shapes ? loading : building(job), feeding,
                      bindings.output_flag(), job.is_timed);
      built_shapes = shapes;
      falls_back = falls_back || falls_back_from_dla(ending.output);
      if (ending.succeeded() && bindings.fall_back_to_json()) {
        ending = launch(loading, feeding, bindings.output_flag(), job.is_timed);
      }
      if (!ending.succeeded()) {
        break;
      }
      write_npz(join_path(job.outputs, sample), bindings.take_outputs(kEngineFile));
    }
    ending.output = announcement(falls_back) +
                    (job.is_timed ? latency_line_of(ending.output) : "") + ending.output;
    return ending;
  }

 private:
  std::string announcement(bool falls_back) const {
    std::string lines = fmt::format("{}{}, through trtexec{}\n", kRuntimeLine, help_.title(),
                                    arguments_.turns_tf32_off() ? " --noTF32" : "");
    if (falls_back) {
      lines += fmt::format("{}the GPU ran layers that the DLA declined\n", kFallbackLine);
    }
    return lines;
  }

  std::vector<std::string> building(const RuntimeJob& job) const {
    std::vector<std::string> flags = arguments_.building_flags(job);
    flags.push_back(fmt::format("--saveEngine={}", kEngineFile));
    return flags;
  }

  ProcessExit launch(std::vector<std::string> flags, const std::vector<std::string>& feeding,
                     const std::string& output_flag, bool is_timed) const {
    flags.insert(flags.end(), feeding.begin(), feeding.end());
    flags.push_back(output_flag);
    std::vector<std::string> words = arguments_.completed(std::move(flags), is_timed);
    words.insert(words.begin(), program_);
    return run_process({words, {}, folder_, timeout_seconds_}, scratch_);
  }

  std::string program_;
  double timeout_seconds_;
  const TemporaryFolder& scratch_;
  std::string folder_;
  std::vector<std::string> user_flags_;
  TrtexecHelp help_;
  TrtexecArguments arguments_;
};

}  // namespace

std::unique_ptr<Runtime> open_trtexec(const std::string& program, const RuntimeOptions& options,
                                      const TemporaryFolder& scratch) {
  return std::make_unique<Trtexec>(program, options, scratch);
}

}  // namespace plumb
