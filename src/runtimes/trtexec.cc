#include "runtimes/trtexec.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <functional>
#include <map>
#include <set>

#include "data/paths.h"
#include "precision/plan.h"
#include "precision/tensorrt.h"
#include "runtimes/dumps/trtexec_files.h"
#include "support/error.h"
#include "support/files.h"
#include "support/signals.h"
#include "support/text.h"

namespace plumb {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kEngineFile = "model.engine";
constexpr std::string_view kJsonFile = "outputs.json";
/// Recent releases shorten longer names in a way of their own.
constexpr size_t kLongestRawName = 100;

/// trtexec splits an entry at its last colon, unless the name is in single quotes.
std::string entry_for(const std::string& name, const std::string& value) {
  return name.find(':') == std::string::npos ? name + ":" + value : "'" + name + "':" + value;
}

std::string format_of_binding(DType type) {
  const std::string_view name = is_float(type) ? flag_name_of(type) : name_of(type);
  return fmt::format("{}:chw", type == DType::Int64 ? "int32" : name);
}

NamedTensors read_sample(const std::string& path, const Limits& limits) {
  const NpzReader reader(path, limits);
  NamedTensors tensors;
  for (const std::string& key : reader.keys()) {
    tensors.push_back({key, reader.read(tensors.size())});
  }
  return tensors;
}

/// The --shapes for the inputs that the model leaves open; empty if there are none.
std::string open_shapes(const Graph& graph, const NamedTensors& inputs) {
  Words entries;
  for (const NamedTensor& input : inputs) {
    const std::optional<DeclaredShape>& shape = graph.value(graph.find_value(input.name)).declared;
    if (!shape || !std::all_of(shape->begin(), shape->end(), std::mem_fn(&Dim::is_fixed))) {
      entries.push_back(entry_for(input.name, to_string(input.tensor.shape())));
    }
  }
  return join(entries, ",");
}

class Trtexec final : public Runtime {
 public:
  Trtexec(const std::string& program, double timeout_seconds, const TemporaryFolder& scratch)
      : program_(program.find('/') == std::string::npos
                     ? program
                     : std::filesystem::absolute(program).string()),
        timeout_seconds_(timeout_seconds),
        scratch_(scratch),
        folder_(join_path(scratch.path(), "trtexec")) {
    const Ending help = ask_for_help();
    help_ = help.output;
    if (!has("--onnx") || !has("--loadInputs") || !has("--exportOutput")) {
      fail(ErrorKind::Usage,
           "`{} --help` {} without listing --onnx, --loadInputs and --exportOutput; TensorRT 7 or "
           "later is needed. It printed: {}",
           program, help.describe(), help_.substr(0, 300));
    }
  }

  std::string name() const override { return "TensorRT"; }

  Ending run(const RuntimeJob& job) override {
    std::filesystem::remove_all(folder_);
    make_folder(folder_);
    std::optional<std::string> built_shapes;
    Ending ending;
    for (const std::string& sample : list_folder(job.inputs)) {
      const NamedTensors inputs = read_sample(join_path(job.inputs, sample), job.graph.limits());
      const std::string shapes = open_shapes(job.graph, inputs);
      Words words = built_shapes == shapes
                        ? Words{program_, fmt::format("--loadEngine={}", kEngineFile)}
                        : building_words(job);
      built_shapes = shapes;
      add_running_words(job.graph, inputs, shapes, words);
      ending = run_process({words, {}, folder_, timeout_seconds_}, scratch_);
      ending.output = description() + ending.output;
      if (!ending.succeeded()) {
        break;
      }
      write_npz(join_path(job.outputs, sample), take_outputs(job.graph));
    }
    return ending;
  }

 private:
  Ending ask_for_help() const {
    try {
      return run_process({{program_, "--help"}, {}, "", timeout_seconds_}, scratch_);
    } catch (const Error& error) {
      fail(error.kind(), "{}; put trtexec on the PATH, or name it with --on trtexec:PATH",
           error.what());
    }
  }

  /// An option's own line starts with it. Other lines may mention one that has been removed.
  bool has(std::string_view flag) const {
    for (size_t at = help_.find(flag); at != std::string::npos; at = help_.find(flag, at + 1)) {
      const size_t before = at == 0 ? std::string::npos : help_.find_last_not_of(" \t", at - 1);
      const bool starts_line = before == std::string::npos || help_[before] == '\n';
      if (starts_line && std::isalnum(static_cast<unsigned char>(help_[at + flag.size()])) == 0) {
        return true;
      }
    }
    return false;
  }

  /// From 10, a model's own types can be obeyed, and int64 is one of them.
  bool is_strongly_typed() const { return has("--stronglyTyped") || !has("--fp16"); }

  std::string description() const {
    constexpr std::string_view kVersion = "[TensorRT v";
    const size_t at = help_.find(kVersion);
    return at == std::string::npos
               ? ""
               : fmt::format("{}{}, through trtexec\n", kRuntimeLine,
                             help_.substr(at + 1, help_.find(']', at) - at - 1));
  }

  Words building_words(const RuntimeJob& job) const {
    Words words = {program_, "--onnx=" + job.model, fmt::format("--saveEngine={}", kEngineFile)};
    for (const char* flag : {"--explicitBatch", "--noTF32"}) {
      if (has(flag)) {
        words.emplace_back(flag);
      }
    }
    if (job.precision == "fp32" || !has("--fp16")) {
      return words;
    }
    if (is_strongly_typed()) {
      words.emplace_back("--stronglyTyped");
      return words;
    }
    if (!has("--" + job.precision)) {
      fail(ErrorKind::Unsupported, "this trtexec has no --{}; use TensorRT 10 or later",
           job.precision);
    }
    words.push_back("--" + job.precision);
    add_types(job, words);
    return words;
  }

  /// What an older TensorRT would otherwise choose for itself.
  void add_types(const RuntimeJob& job, Words& words) const {
    if (job.precision == "int8") {
      return;
    }
    Words formats;
    for (const ValueId id : job.graph.inputs()) {
      formats.push_back(format_of_binding(job.graph.value(id).dtype));
    }
    if (std::count(formats.begin(), formats.end(), format_of_binding(DType::Float16)) > 0) {
      words.push_back("--inputIOFormats=" + join(formats, ","));
    }
    Words pins;
    for (const std::string& node : float32_nodes_of(job.graph)) {
      if (unspeakable_to_trtexec({node}).empty()) {
        pins.push_back(node + ":fp32");
      }
    }
    if (!pins.empty() && has("--layerPrecisions")) {
      words.insert(words.end(),
                   {"--precisionConstraints=obey", "--layerPrecisions=" + join(pins, ","),
                    "--layerOutputTypes=" + join(pins, ",")});
    }
  }

  void add_running_words(const Graph& graph, const NamedTensors& inputs, const std::string& shapes,
                         Words& words) const {
    Words files;
    for (const NamedTensor& input : inputs) {
      const bool is_narrowed = input.tensor.dtype() == DType::Int64 && !is_strongly_typed();
      const Tensor bound = is_narrowed ? input.tensor.converted(DType::Int32) : input.tensor;
      const std::string file = fmt::format("input_{}.bin", files.size());
      write_file(join_path(folder_, file),
                 {reinterpret_cast<const char*>(bound.data()), bound.byte_size()});
      files.push_back(entry_for(input.name, file));
    }
    if (!files.empty()) {
      words.push_back("--loadInputs=" + join(files, ","));
    }
    if (!shapes.empty()) {
      words.push_back("--shapes=" + shapes);
    }
    words.insert(words.end(), {"--iterations=1", "--warmUp=0", "--duration=0"});
    words.push_back(can_dump_raw(graph) ? "--dumpRawBindingsToFile"
                                        : fmt::format("--exportOutput={}", kJsonFile));
  }

  /// Raw files are exact and quick, where JSON has six digits; but their names lose characters.
  bool can_dump_raw(const Graph& graph) const {
    std::set<std::string> names;
    return has("--dumpRawBindingsToFile") &&
           std::all_of(graph.outputs().begin(), graph.outputs().end(), [&](ValueId id) {
             const std::string& name = graph.value(id).name;
             return name.size() <= kLongestRawName && names.insert(trtexec_file_name(name)).second;
           });
  }

  /// The files are removed, so that none can be taken for the next sample's.
  NamedTensors take_outputs(const Graph& graph) const {
    std::map<std::string, std::string> names;
    for (const ValueId id : graph.outputs()) {
      names[trtexec_file_name(graph.value(id).name)] = graph.value(id).name;
    }
    NamedTensors outputs;
    for (const std::string& file : list_folder(folder_)) {
      const std::string path = join_path(folder_, file);
      const std::optional<RawBinding> binding = parse_raw_binding(file);
      if (file == kJsonFile) {
        outputs = read_trtexec_json(path);
      } else if (binding && !binding->is_input && names.contains(binding->name)) {
        outputs.push_back({names.at(binding->name), read_raw_binding(path).tensor});
      }
      if (file != kEngineFile) {
        std::filesystem::remove(path);
      }
    }
    return outputs;
  }

  std::string program_;
  double timeout_seconds_;
  const TemporaryFolder& scratch_;
  std::string folder_;
  std::string help_;
};

}  // namespace

std::unique_ptr<Runtime> open_trtexec(const std::string& program, double timeout_seconds,
                                      const TemporaryFolder& scratch) {
  return std::make_unique<Trtexec>(program, timeout_seconds, scratch);
}

}  // namespace plumb
