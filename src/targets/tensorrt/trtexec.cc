#include "targets/tensorrt/trtexec.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <set>

#include "candidates/dumps/trtexec_files.h"
#include "data/paths.h"
#include "precision/plan.h"
#include "support/error.h"
#include "support/files.h"
#include "support/signals.h"
#include "support/text.h"
#include "targets/tensorrt/trtexec_flags.h"
#include "targets/tensorrt/trtexec_help.h"

namespace plumb {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kEngineFile = "model.engine";
constexpr std::string_view kJsonFile = "outputs.json";
/// Recent releases shorten longer names in a way of their own.
constexpr size_t kLongestRawName = 100;

/// These decide what goes in and what comes back, so a user's own would spoil the comparison.
constexpr std::array<std::string_view, 15> kReservedFlags = {
    "--onnx",           "--saveEngine",      "--loadEngine",     "--loadInputs",
    "--shapes",         "--minShapes",       "--optShapes",      "--maxShapes",
    "--inputIOFormats", "--outputIOFormats", "--exportOutput",   "--dumpRawBindingsToFile",
    "--buildOnly",      "--skipInference",   "--noDataTransfers"};

/// trtexec runs in a folder of its own, so a file that a flag names gets its full path.
Words checked_flags(const Words& settings) {
  Words flags;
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

/// Whether the builder says that it gave the GPU a layer that was meant for the DLA. A constant
/// goes there without computing anything.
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

TrtexecHelp ask_for_help(const std::string& program, double timeout_seconds,
                         const TemporaryFolder& scratch) {
  ProcessExit ending;
  try {
    ending = run_process({{program, "--help"}, {}, "", timeout_seconds}, scratch);
  } catch (const Error& error) {
    fail(error.kind(), "{}; put trtexec on the PATH, or name it with --on trtexec:PATH",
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
        user_flags_(checked_flags(options.settings)),
        help_(ask_for_help(program_, timeout_seconds_, scratch)),
        turns_tf32_off_(
            help_.lists("--noTF32") &&
            std::count(options.settings.begin(), options.settings.end(), kTf32Setting) == 0) {}

  std::string name() const override { return "TensorRT"; }
  std::string advice_on_calling() const override {
    return "Check that trtexec builds a small model on this machine, with the same runtime "
           "options.";
  }

  ProcessExit run(const RuntimeJob& job) override {
    std::filesystem::remove_all(folder_);
    make_folder(folder_);
    const Words loading = {fmt::format("--loadEngine={}", kEngineFile)};
    std::optional<std::string> built_shapes;
    bool dumps_raw = can_dump_raw(job.graph);
    bool falls_back = false;
    ProcessExit ending;
    for (const std::string& sample : list_folder(job.inputs)) {
      const std::vector<Operand> inputs = read_sample(join_path(job.inputs, sample), job.graph);
      const std::string shapes = trtexec_shapes(job.graph, inputs);
      const Words feeding = feeding_words(job.graph, inputs, shapes);
      ending = launch(built_shapes == shapes ? loading : building_words(job), feeding, dumps_raw);
      built_shapes = shapes;
      falls_back = falls_back || falls_back_from_dla(ending.output);
      if (ending.succeeded() && dumps_raw && left_open_size()) {
        dumps_raw = false;
        ending = launch(loading, feeding, dumps_raw);
      }
      if (!ending.succeeded()) {
        break;
      }
      write_npz(join_path(job.outputs, sample), take_outputs(job.graph, dumps_raw));
    }
    ending.output = announcement(falls_back) + ending.output;
    return ending;
  }

 private:
  bool is_from_user(std::string_view flag) const {
    return std::any_of(user_flags_.begin(), user_flags_.end(),
                       [&](const std::string& word) { return split_setting(word).first == flag; });
  }

  /// The DLA, and the flags that let the builder choose types, do not go with strong typing.
  bool is_strongly_typed() const {
    const std::array<std::string_view, 5> weak = {"--useDLACore", "--fp16", "--bf16", "--int8",
                                                  "--best"};
    return help_.lists("--stronglyTyped") &&
           std::none_of(weak.begin(), weak.end(), [&](auto flag) { return is_from_user(flag); });
  }

  DType bound_type(DType type) const {
    return type == DType::Int64 && help_.is_before(9) ? DType::Int32 : type;
  }

  std::string announcement(bool falls_back) const {
    std::string lines = fmt::format("{}{}, through trtexec{}\n", kRuntimeLine, help_.title(),
                                    turns_tf32_off_ ? " --noTF32" : "");
    if (falls_back) {
      lines += fmt::format("{}the GPU ran layers that the DLA declined\n", kFallbackLine);
    }
    return lines;
  }

  ProcessExit launch(Words words, const Words& feeding, bool dumps_raw) const {
    words.insert(words.end(), feeding.begin(), feeding.end());
    words.insert(words.end(), {"--iterations=1", "--warmUp=0", "--duration=0"});
    words.push_back(dumps_raw ? "--dumpRawBindingsToFile"
                              : fmt::format("--exportOutput={}", kJsonFile));
    // From 11.0, the results would otherwise stay on the GPU, and unfilled memory be dumped.
    if (help_.lists("--includeDataTransfers")) {
      words.emplace_back("--includeDataTransfers");
    }
    // A flag that is given twice is fatal.
    std::erase_if(words,
                  [&](const std::string& word) { return is_from_user(split_setting(word).first); });
    words.insert(words.begin(), program_);
    words.insert(words.end(), user_flags_.begin(), user_flags_.end());
    return run_process({words, {}, folder_, timeout_seconds_}, scratch_);
  }

  Words building_words(const RuntimeJob& job) const {
    Words words = {"--onnx=" + job.model, fmt::format("--saveEngine={}", kEngineFile)};
    if (help_.lists("--explicitBatch")) {
      words.emplace_back("--explicitBatch");
    }
    if (turns_tf32_off_) {
      words.emplace_back("--noTF32");
    }
    add_input_formats(job.graph, words);
    if (job.precision == "fp32" || !help_.lists("--fp16")) {
      return words;
    }
    if (is_strongly_typed()) {
      words.emplace_back("--stronglyTyped");
      return words;
    }
    if (!help_.lists("--" + job.precision)) {
      fail(ErrorKind::Unsupported, "this trtexec has no --{}; use TensorRT 10 or later",
           job.precision);
    }
    words.push_back("--" + job.precision);
    if (job.precision != "int8" && help_.lists("--layerPrecisions")) {
      const Words pins = trtexec_pins(job.graph);
      words.insert(words.end(), pins.begin(), pins.end());
    }
    return words;
  }

  /// Whether trtexec would bind an input of this type as float32, unless told otherwise.
  bool is_rebound(DType type) const {
    if (type == DType::Int8) {
      return help_.is_before(10, 1);
    }
    return type == DType::Float16 ? help_.is_before(8)
                                  : type != DType::Float32 && help_.is_before(7, 1);
  }

  /// The flag names every input's type or none.
  void add_input_formats(const Graph& graph, Words& words) const {
    const auto rebound =
        std::find_if(graph.inputs().begin(), graph.inputs().end(),
                     [&](ValueId id) { return is_rebound(graph.value(id).dtype); });
    if (rebound == graph.inputs().end()) {
      return;
    }
    Words formats;
    for (const ValueId id : graph.inputs()) {
      const DType type = bound_type(graph.value(id).dtype);
      if ((type == DType::Bool || type == DType::UInt8) && help_.is_before(9)) {
        fail(ErrorKind::Unsupported,
             "plumb cannot feed the tensor '{}' through this trtexec. That needs --inputIOFormats, "
             "which has no word for {}, the type of '{}'; use TensorRT 10 or later",
             graph.value(*rebound).name, name_of(type), graph.value(id).name);
      }
      formats.push_back(fmt::format(
          "{}:chw", is_float(type) ? NumberFormat(type).name() : std::string(name_of(type))));
    }
    words.push_back("--inputIOFormats=" + join(formats, ","));
  }

  /// Writes the inputs' files, and returns the flags that name them.
  Words feeding_words(const Graph& graph, const std::vector<Operand>& inputs,
                      const std::string& shapes) const {
    const std::vector<bool> is_shape_tensor = shape_tensor_inputs(graph);
    Words entries;
    for (size_t i = 0; i < inputs.size(); ++i) {
      // From 9, a file would be read at one width, whatever the tensor's. --shapes has the values.
      if (is_shape_tensor[i] && !help_.is_before(9)) {
        continue;
      }
      const Tensor bound = inputs[i].value.converted(bound_type(inputs[i].dtype));
      const std::string file = fmt::format("input_{}.bin", i);
      write_file(join_path(folder_, file),
                 {reinterpret_cast<const char*>(bound.data()), bound.byte_size()});
      // 7.0 needs quotes around a colon, and 7.1 to 8.2 take them for part of the name.
      const std::string& name = graph.value(graph.inputs()[i]).name;
      const bool is_quoted = help_.is_before(7, 1) && name.find(':') != std::string::npos;
      entries.push_back(fmt::format("{}:{}", is_quoted ? "'" + name + "'" : name, file));
    }
    Words words;
    if (!entries.empty()) {
      words.push_back("--loadInputs=" + join(entries, ","));
    }
    if (!shapes.empty()) {
      words.push_back(shapes);
    }
    return words;
  }

  /// Raw files are exact and quick, where JSON has six digits; but their names lose characters.
  bool can_dump_raw(const Graph& graph) const {
    std::set<std::string> names;
    return help_.lists("--dumpRawBindingsToFile") &&
           std::all_of(graph.outputs().begin(), graph.outputs().end(), [&](ValueId id) {
             const std::string& name = graph.value(id).name;
             return name.size() <= kLongestRawName && names.insert(trtexec_file_name(name)).second;
           });
  }

  /// Whether the size of an output depends on data, so that only JSON can hold it.
  bool left_open_size() const {
    const Words files = list_folder(folder_);
    return std::any_of(files.begin(), files.end(), [](const std::string& file) {
      const std::optional<RawBinding> binding = parse_raw_binding(file);
      return binding && binding->has_open_size();
    });
  }

  NamedTensors read_json(const Graph& graph, const std::string& path) const {
    std::set<std::string> characters;
    for (const ValueId id : graph.outputs()) {
      if (graph.value(id).dtype == DType::Int8 && help_.is_before(8, 5)) {
        characters.insert(graph.value(id).name);
      }
    }
    return within("plumb cannot read what trtexec exported",
                  [&] { return parse_trtexec_json(MappedFile(path).text(), characters); });
  }

  /// The files are removed, so that none can be taken for the next sample's.
  NamedTensors take_outputs(const Graph& graph, bool are_raw) const {
    std::map<std::string, std::string> names;
    for (const ValueId id : graph.outputs()) {
      names[trtexec_file_name(graph.value(id).name)] = graph.value(id).name;
    }
    NamedTensors outputs;
    for (const std::string& file : list_folder(folder_)) {
      const std::string path = join_path(folder_, file);
      const std::optional<RawBinding> binding = parse_raw_binding(file);
      if (file == kJsonFile) {
        outputs = read_json(graph, path);
      } else if (are_raw && binding && !binding->is_input && names.contains(binding->name)) {
        outputs.push_back({names.at(binding->name), read_raw_binding(path).tensor});
      }
      if (file != kEngineFile) {
        std::filesystem::remove_all(path);
      }
    }
    return outputs;
  }

  std::string program_;
  double timeout_seconds_;
  const TemporaryFolder& scratch_;
  std::string folder_;
  Words user_flags_;
  TrtexecHelp help_;
  bool turns_tf32_off_;
};

}  // namespace

std::unique_ptr<Runtime> open_trtexec(const std::string& program, const RuntimeOptions& options,
                                      const TemporaryFolder& scratch) {
  return std::make_unique<Trtexec>(program, options, scratch);
}

}  // namespace plumb
