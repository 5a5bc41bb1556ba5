#include "targets/tensorrt/trtexec_bindings.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "candidates/dumps/dump.h"
#include "data/paths.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "targets/tensorrt/trtexec_files.h"
#include "targets/tensorrt/trtexec_flags.h"

namespace plumb {
namespace {

constexpr std::string_view kJsonFile = "outputs.json";
/// Recent releases shorten longer names in a way of their own.
constexpr size_t kLongestRawName = 100;

/// Raw files are exact and fast, where JSON has six digits. But their file names replace some
/// characters, so the outputs' names must stay distinct after that.
bool can_dump_raw(const Graph& graph, const TrtexecHelp& help) {
  std::set<std::string> names;
  return help.lists("--dumpRawBindingsToFile") &&
         std::all_of(graph.outputs().begin(), graph.outputs().end(), [&](ValueId id) {
           const std::string& name = graph.value(id).name;
           return name.size() <= kLongestRawName && names.insert(file_safe_name(name)).second;
         });
}

}  // namespace

TrtexecBindings::TrtexecBindings(const Graph& graph, const TrtexecHelp& help, std::string folder)
    : graph_(graph),
      help_(help),
      folder_(std::move(folder)),
      dumps_raw_(can_dump_raw(graph, help)) {}

std::vector<std::string> TrtexecBindings::write_inputs(const std::vector<Operand>& inputs) const {
  const std::vector<bool> is_shape_tensor = shape_tensor_inputs(graph_);
  std::vector<std::string> entries;
  for (size_t i = 0; i < inputs.size(); ++i) {
    // From TensorRT 9, a shape tensor's file is read at one fixed integer width, whatever its type.
    // Its values are passed in --shapes instead.
    if (is_shape_tensor[i] && !help_.is_before(9)) {
      continue;
    }
    const Tensor bound = inputs[i].value.converted(help_.bound_type(inputs[i].dtype));
    const std::string file = fmt::format("input_{}.bin", i);
    write_file(join_path(folder_, file),
               {reinterpret_cast<const char*>(bound.data()), bound.byte_size()});
    // 7.0 needs quotes around a colon, and 7.1 to 8.2 take them for part of the name.
    const std::string& name = graph_.value(graph_.inputs()[i]).name;
    const bool is_quoted = help_.is_before(7, 1) && name.find(':') != std::string::npos;
    entries.push_back(fmt::format("{}:{}", is_quoted ? "'" + name + "'" : name, file));
  }
  std::vector<std::string> words;
  if (!entries.empty()) {
    words.push_back("--loadInputs=" + join(entries, ","));
  }
  if (const std::string shapes = trtexec_shapes(graph_, inputs); !shapes.empty()) {
    words.push_back(shapes);
  }
  return words;
}

std::string TrtexecBindings::output_flag() const {
  return dumps_raw_ ? "--dumpRawBindingsToFile" : fmt::format("--exportOutput={}", kJsonFile);
}

bool TrtexecBindings::fall_back_to_json() {
  const std::vector<std::string> files = list_folder(folder_);
  const bool has_open_size = std::any_of(files.begin(), files.end(), [](const std::string& file) {
    const std::optional<RawBinding> binding = parse_raw_binding(file);
    return binding && binding->has_open_size();
  });
  return has_open_size && std::exchange(dumps_raw_, false);
}

NamedTensors TrtexecBindings::read_json(const std::string& path) const {
  std::set<std::string> characters;
  for (const ValueId id : graph_.outputs()) {
    if (graph_.value(id).dtype == DType::Int8 && help_.is_before(8, 5)) {
      characters.insert(graph_.value(id).name);
    }
  }
  return within("plumb cannot read what trtexec exported",
                [&] { return parse_trtexec_json(MappedFile(path).text(), characters); });
}

NamedTensors TrtexecBindings::take_outputs(std::string_view kept) const {
  std::map<std::string, std::string> names;
  for (const ValueId id : graph_.outputs()) {
    names[file_safe_name(graph_.value(id).name)] = graph_.value(id).name;
  }
  NamedTensors outputs;
  for (const std::string& file : list_folder(folder_)) {
    const std::string path = join_path(folder_, file);
    const std::optional<RawBinding> binding = parse_raw_binding(file);
    if (file == kJsonFile) {
      outputs = read_json(path);
    } else if (dumps_raw_ && binding && !binding->is_input && names.contains(binding->name)) {
      outputs.push_back({names.at(binding->name), read_raw_binding(path).tensor});
    }
    if (file != kept) {
      std::filesystem::remove_all(path);
    }
  }
  return outputs;
}

}  // namespace plumb
