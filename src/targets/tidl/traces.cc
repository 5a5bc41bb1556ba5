#include "targets/tidl/traces.h"

#include <algorithm>
#include <map>

#include "candidates/dumps/write_dump.h"
#include "data/list_file.h"
#include "data/paths.h"
#include "support/error.h"
#include "support/parse_number.h"
#include "support/text.h"

namespace plumb::tidl {
namespace {

constexpr std::string_view kFloatSuffix = "_float.bin";
constexpr std::string_view kIntegerSuffix = ".y";
constexpr std::string_view kDigits = "0123456789";
constexpr size_t kShortField = 4;
constexpr size_t kLongField = 5;
constexpr size_t kLongestField = 10;
constexpr size_t kMostTraces = 10'000;

constexpr DumpConventions kTidlConventions = {
    .has_own_layouts = true,
    .is_in_running_order = true,
    .has_narrow_floats = false,
    .border_advice =
        "It pads with other values than the model does. If the input's normalization "
        "was folded into it, set foldPreBnConv2D = 0, or advanced_options:pre_batchnorm_fold = 0.",
    .float_advice = "TIDL does so with writeTraceLevel = 3, or with debug_level = 4."};

using LayerNames = std::map<int64_t, std::string>;

/// Takes a number of `least` to `most` digits, and the separator before it, off the end of `text`.
std::optional<int64_t> pop_field(std::string_view& text, char separator, size_t least,
                                 size_t most) {
  const size_t mark = text.find_last_not_of(kDigits);
  const size_t digits = text.size() - mark - 1;
  if (mark == std::string_view::npos || text[mark] != separator || digits < least ||
      digits > most) {
    return std::nullopt;
  }
  const std::optional<int64_t> number = parse_number<int64_t>(text.substr(mark + 1));
  text = text.substr(0, mark);
  return number;
}

/// The id follows the prefix without a separator.
std::optional<int64_t> trailing_id(std::string_view text) {
  return text.size() < kShortField || text[text.size() - kShortField] == '-'
             ? std::nullopt
             : parse_number<int64_t>(text.substr(text.size() - kShortField));
}

/// Takes the dimensions before the channels off a file name. There are none in releases of 2019,
/// the batch in those of 2023, and two more in current ones.
Shape pop_outer_sizes(std::string_view& text) {
  const std::optional<int64_t> last = pop_field(text, '_', kLongField, kLongestField);
  if (!last) {
    return {1};
  }
  std::string_view rest = text;
  const std::optional<int64_t> middle = pop_field(rest, '_', kShortField, kShortField);
  const std::optional<int64_t> batch = pop_field(rest, '_', kShortField, kShortField);
  if (!middle || !batch || !trailing_id(rest)) {
    return {*last};
  }
  text = rest;
  return *middle == 1 && *last == 1 ? Shape{*batch} : Shape{*batch, *middle, *last};
}

std::string_view pop_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find_first_of(" \t"));
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t", word.size())));
  return word;
}

/// Each line has a layer's index, its data's id, in multi-core builds another number, and a name.
LayerNames read_layer_info(const std::string& path) {
  LayerNames names;
  Notes unused;
  for_each_list_line(path, unused, [&](std::string_view line) {
    std::string_view rest = line;
    const std::optional<int64_t> index = parse_number<int64_t>(pop_word(rest));
    const std::optional<int64_t> id = parse_number<int64_t>(pop_word(rest));
    if (!index || !id) {
      fail(ErrorKind::Malformed, "{} has the line '{}'; expected a layer's index, id and name",
           path, line.substr(0, 60));
    }
    std::string_view after = rest;
    names.emplace(*id, parse_number<int64_t>(pop_word(after)) && !after.empty() ? after : rest);
  });
  return names;
}

std::vector<std::string> find_layer_infos(const std::string& folder) {
  std::vector<std::string> paths;
  for (const std::string& place : {folder, join_path(folder, "..")}) {
    for (const std::string& name : list_folder(place)) {
      if (lowercase(name).ends_with("layer_info.txt")) {
        paths.push_back(join_path(place, name));
      }
    }
    if (!paths.empty()) {
      break;
    }
  }
  return paths;
}

/// Layer ids restart in each subgraph, so this picks the layer_info file of the trace's subgraph.
LayerNames names_for(const std::string& prefix, std::vector<std::string> lists) {
  const size_t start = prefix.find("subgraph_");
  if (start != std::string::npos) {
    const std::string subgraph = plain_name(prefix.substr(start)) + "_";
    std::erase_if(lists, [&](const std::string& path) {
      const std::string name = plain_name(name_of_path(path));
      const bool names_a_subgraph = name.find("subgraph_") != std::string::npos;
      return names_a_subgraph && name.find(subgraph) == std::string::npos;
    });
  }
  return lists.size() == 1 ? read_layer_info(lists.front()) : LayerNames();
}

/// What a trace's file name says, in the style of 2019, of 2023 or of today.
struct TraceName {
  std::string prefix;
  int64_t id = 0;
  Shape shape;
  bool is_float = false;  ///< "_float.bin". A ".y" file names neither its type nor its scale.
};

/// Nothing for another name, and for the padded copy of a trace.
std::optional<TraceName> parse_trace_name(std::string_view file_name) {
  TraceName trace{.is_float = file_name.ends_with(kFloatSuffix)};
  if (!trace.is_float && !file_name.ends_with(kIntegerSuffix)) {
    return std::nullopt;
  }
  file_name.remove_suffix((trace.is_float ? kFloatSuffix : kIntegerSuffix).size());
  const std::optional<int64_t> height = pop_field(file_name, 'x', kLongField, kLongestField);
  const std::optional<int64_t> width = pop_field(file_name, '_', kLongField, kLongestField);
  const std::optional<int64_t> channels = pop_field(file_name, '_', kLongField, kLongestField);
  trace.shape = pop_outer_sizes(file_name);
  const std::optional<int64_t> id = trailing_id(file_name);
  if (!height || !width || !channels || !id) {
    return std::nullopt;
  }
  trace.shape.insert(trace.shape.end(), {*channels, *height, *width});
  trace.id = *id;
  trace.prefix = file_name.substr(0, file_name.size() - kShortField);
  return trace;
}

struct TraceFile {
  std::string path;
  TraceName trace;
  std::string name;
};

/// Whether it is what one of several cores computed of a layer, as in "C7x_2_tidl_trace...".
bool is_one_cores_part(const TraceFile& file) {
  return glob_matches("*c7x_?_*", lowercase(file.trace.prefix));
}

/// A part would be judged as a wrong layer. Parts beside the stitched traces are left out.
void drop_parts(std::vector<TraceFile>& files) {
  if (std::all_of(files.begin(), files.end(), is_one_cores_part)) {
    fail(ErrorKind::Unsupported,
         "{} is from a run on several cores, each of which traces only its part of a layer; stitch "
         "the traces first, with stitch_multicore_traces.py of edgeai-tidl-tools, or run on one "
         "core",
         files.front().path);
  }
  std::erase_if(files, is_one_cores_part);
}

/// Where a layer has both kinds of trace, the floats are kept, since they need no guessing.
std::vector<TraceFile> list_traces(const std::string& folder) {
  std::map<std::pair<std::string, int64_t>, TraceFile> by_id;
  for (const std::string& name : list_folder(folder)) {
    if (const std::optional<TraceName> trace = parse_trace_name(name)) {
      TraceFile& file = by_id[{trace->prefix, trace->id}];
      if (!file.trace.is_float) {
        file = {join_path(folder, name), *trace};
      }
    }
  }
  std::vector<TraceFile> files;
  files.reserve(by_id.size());
  for (auto& entry : by_id) {
    files.push_back(std::move(entry.second));
  }
  return files;
}

/// The name that current releases give a trace of floats.
std::string float_trace_name(int64_t id, const Shape& shape) {
  constexpr size_t kRank = 6;
  Shape sizes(kRank, 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const size_t from_end = shape.size() - axis;
    const bool is_batch = from_end >= kRank || (axis == 0 && shape.size() >= 4);
    sizes[is_batch ? 0 : kRank - from_end] *= shape[axis];
  }
  return fmt::format("tidl_trace_subgraph_0_{:04}_{:04}_{:04}_{:05}_{:05}_{:05}x{:05}{}", id,
                     sizes[0], sizes[1], sizes[2], sizes[3], sizes[5], sizes[4], kFloatSuffix);
}

/// It is named "trace ID". Fails if its size does not suit its shape.
DumpedTensor read_trace(const std::string& path, const TraceName& trace) {
  const Tensor bytes = map_bytes(path);
  const int64_t count = within(path, [&] { return element_count(trace.shape); });
  DumpedTensor dumped{.name = fmt::format("trace {}", trace.id),
                      .path = path,
                      .tensor = bytes,
                      .typing = Typing::Bare,
                      .claimed_shape = trace.shape,
                      .is_input = trace.id == 0,
                      .conventions = kTidlConventions};
  if (trace.is_float && bytes.size() == count * 4) {
    dumped.tensor = Tensor::borrow(DType::Float32, trace.shape, bytes.data(), bytes.owner());
    dumped.typing = Typing::Typed;
    return dumped;
  }
  const auto has_width = [&](int64_t width) { return bytes.size() == count * width; };
  if (trace.is_float || !(has_width(1) || has_width(2) || has_width(4) || has_width(8))) {
    fail(ErrorKind::Malformed, "{} has {}, but its name promises {} ({}); was it cut short?", path,
         counted(bytes.size(), "byte"), counted(count, "element"), to_string(trace.shape));
  }
  return dumped;
}

/// Names the traces from `layer_info` or, if that is empty, from such a file in their folder or the
/// one above it.
void name_traces(std::vector<TraceFile>& files, const std::string& folder,
                 const std::string& layer_info, std::vector<std::string>& notes) {
  const std::vector<std::string> lists =
      layer_info.empty() ? find_layer_infos(folder) : std::vector{layer_info};
  std::map<std::string, LayerNames> names;
  for (TraceFile& file : files) {
    const std::string& prefix = file.trace.prefix;
    if (!names.contains(prefix)) {
      names[prefix] = names_for(prefix, lists);
    }
    const auto found = names[prefix].find(file.trace.id);
    file.name = found == names[prefix].end() ? "" : found->second;
  }
  const std::string note =
      "no one layer_info.txt was found for the traces, so they have no names; give <<layer-info "
      "FILE>>";
  const bool has_names = std::any_of(files.begin(), files.end(),
                                     [](const TraceFile& file) { return !file.name.empty(); });
  if (!has_names && std::count(notes.begin(), notes.end(), note) == 0) {
    notes.push_back(note);
  }
}

DumpedTensors read_traces(const std::vector<TraceFile>& files) {
  DumpedTensors tensors;
  for (const TraceFile& file : files) {
    tensors.push_back(read_trace(file.path, file.trace));
    if (!file.name.empty()) {
      tensors.back().name = file.name;
      tensors.back().is_input = false;
    }
  }
  return tensors;
}

class TraceFormat final : public DumpFormat {
 public:
  std::string_view name() const override { return "tidl"; }
  std::string_view description() const override { return "TIDL traces"; }

  bool holds_tensor(std::string_view file_name) const override {
    return parse_trace_name(file_name).has_value();
  }

  DumpedTensor read_tensor(const std::string& path) const override {
    return read_trace(path, parse_trace_name(name_of_path(path)).value_or(TraceName()));
  }

  bool add_folder(const std::string& path, const DumpOptions& options, Dump& dump) const override {
    std::vector<TraceFile> files = list_traces(path);
    if (files.empty()) {
      return false;
    }
    drop_parts(files);
    name_traces(files, path, options.layer_info, dump.notes);
    dump.samples.push_back({name_of_path(path), [files] { return read_traces(files); }});
    return true;
  }

  std::vector<std::string> write(const std::string& folder, const std::string& sample,
                                 const NamedTensors& tensors, FileGuard& guard) const override {
    DumpWriter writer(join_path(folder, sample), guard);
    if (tensors.size() > kMostTraces) {
      fail(ErrorKind::Limit, "TIDL's names have room for {} traces, and there are {}", kMostTraces,
           tensors.size());
    }
    std::string layer_info;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Tensor floats = tensors[i].tensor.converted(DType::Float32);
      writer.write(float_trace_name(static_cast<int64_t>(i), floats.shape()), "", floats);
      std::string name = tensors[i].name;
      std::replace_if(
          name.begin(), name.end(), [](unsigned char c) { return c < ' '; }, '_');
      layer_info += fmt::format("{0} {0} {1} \n", i, name);
    }
    writer.write("layer_info.txt", layer_info);
    return writer.stale_files();
  }
};

}  // namespace

const DumpFormat& trace_format() {
  static const TraceFormat format;
  return format;
}

}  // namespace plumb::tidl
