#include "targets/tidl/load_network.h"

#include "formats/caffe/load_caffe.h"
#include "formats/load_model.h"
#include "graph/rewrite.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::tidl {
namespace {

constexpr int kLargestSide = 1 << 15;

/// Channels, height and width; 0 where the config leaves one open.
Shape configured_sizes(const Config& config) {
  Shape sizes;
  for (const char* key : {"inNumChannels", "inHeight", "inWidth"}) {
    sizes.push_back(std::max(config.integer(key, 0, -1, kLargestSide), 0));
  }
  return sizes;
}

bool has_channels_last(const DeclaredShape& shape, int64_t channels) {
  const auto holds_channels = [&](const Dim& dim) {
    return channels > 0 ? dim.size == channels : dim.size == 1 || dim.size == 3;
  };
  return holds_channels(shape[3]) && !holds_channels(shape[1]);
}

/// The shape of the model's only input, if that is a picture to which the config gives other sizes.
std::optional<DeclaredShape> configured_shape(const Graph& graph, Shape sizes) {
  if (graph.inputs().size() != 1) {
    return std::nullopt;
  }
  const std::optional<DeclaredShape>& own = graph.value(graph.inputs().front()).declared;
  if (!own || own->size() != 4) {
    return std::nullopt;
  }
  if (has_channels_last(*own, sizes.front())) {
    std::rotate(sizes.begin(), sizes.begin() + 1, sizes.end());
  }
  DeclaredShape shape = *own;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] > 0 && shape[i + 1].size != sizes[i]) {
      shape[i + 1] = {sizes[i]};
    }
  }
  return shape == *own ? std::nullopt : std::optional(shape);
}

/// A Caffe network takes any size. TIDL runs one frame at a time.
Model load_caffe_at(const std::string& path, LoadOptions options, const Shape& sizes) {
  const bool is_complete = std::count(sizes.begin(), sizes.end(), 0) == 0;
  if (!options.input_shapes.empty() || sizes == Shape(sizes.size())) {
    return load_model(path, options);
  }
  Shape shape = {1, sizes[0], sizes[1], sizes[2]};
  if (!is_complete) {
    Model model = load_model(path, options);
    const std::optional<DeclaredShape> wanted = configured_shape(model.graph, sizes);
    if (!wanted) {
      return model;
    }
    shape = {1, (*wanted)[1].size, (*wanted)[2].size, (*wanted)[3].size};
  }
  options.input_shapes[""] = shape;
  return load_model(path, options);
}

/// Gives dynamic dimensions the config's sizes. Outside Caffe, a fixed dimension cannot be changed,
/// since the model's constants may depend on it.
void close_open_sizes(Model& model, const Config& config) {
  const std::optional<DeclaredShape> wanted =
      configured_shape(model.graph, configured_sizes(config));
  if (!wanted) {
    return;
  }
  const ValueId input = model.graph.inputs().front();
  const DeclaredShape own = model.graph.value(input).declared.value_or(*wanted);
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (own[axis].is_fixed() && own[axis].size != (*wanted)[axis].size) {
      fail(ErrorKind::Usage,
           "{}: inNumChannels, inHeight and inWidth ask for {}, but the model's input is fixed at "
           "{}; change them, or export the model at that size",
           config.path(), to_string(*wanted), to_string(own));
    }
  }
  Rewrite rewrite(model.graph);
  rewrite.set_declared(input, wanted);
  model.graph = std::move(rewrite).finish();
}

/// plumb detects the model's format from its content, but TIDL relies on modelType.
void note_model_type(const Config& config, bool is_caffe, std::vector<std::string>& notes) {
  const std::string type = lowercase(config.text("modelType"));
  if (is_caffe != (type.empty() || type == "0" || type == "caffe")) {
    notes.push_back(fmt::format("{}: TIDL needs modelType = {} for this model", config.path(),
                                is_caffe ? "0" : "1 (TensorFlow) or 2 (ONNX)"));
  }
}

void note_idle_normalization(const Config& config, std::vector<std::string>& notes) {
  if ((config.has("inMean") || config.has("inScale")) &&
      config.integer("inDataNorm", 0, 0, 1) == 0) {
    notes.push_back(
        fmt::format("{}: inMean and inScale have no effect without inDataNorm = 1", config.path()));
  }
}

}  // namespace

ImageOptions pictures_of(const Config& config) {
  const bool is_rgb = config.integer("inDataFormat", 1, 0, 1) == 1;
  const bool keeps_aspect = config.integer("inResizeType", 0, 0, 1) == 1;
  ImageOptions pictures{
      .channel_order = is_rgb ? ChannelOrder::Rgb : ChannelOrder::Bgr,
      .resize = keeps_aspect ? ResizeMode::Crop : ResizeMode::Stretch,
      .resized = {std::max(config.integer("resizeWidth", 0, -1, kLargestSide), 0),
                  std::max(config.integer("resizeHeight", 0, -1, kLargestSide), 0)}};
  if (config.integer("inDataNorm", 0, 0, 1) == 1) {
    pictures.mean = config.numbers("inMean");
    pictures.scale = config.numbers("inScale");
    // A config for grey pictures often keeps three values, of which TIDL reads the first.
    const auto channels = static_cast<size_t>(configured_sizes(config).front());
    for (std::vector<double>* values : {&pictures.mean, &pictures.scale}) {
      values->resize(channels > 0 ? std::min(values->size(), channels) : values->size());
    }
  }
  return pictures;
}

std::map<std::string, std::string> named_files(const Config& config) {
  std::map<std::string, std::string> files;
  for (const char* key : {"inputNetFile", "inputParamsFile", "inData"}) {
    if (std::optional<std::string> file = config.find_file(key)) {
      files[key] = std::move(*file);
    }
  }
  return files;
}

std::vector<std::string> files_named_by(const Config& config) {
  std::vector<std::string> files;
  for (const auto& named : named_files(config)) {
    files.push_back(named.second);
  }
  return files;
}

Model load_network(const Config& config, LoadOptions options) {
  if (!config.is_import()) {
    fail(ErrorKind::Usage,
         "{} is a TIDL inference config, whose compiled network only TIDL can read; give the "
         "import config as the model, and add <<input {}>>",
         config.path(), shell_word(config.path()));
  }
  std::vector<std::string> notes = config.notes();
  const std::string path = config.file("inputNetFile");
  if (Config::read(path)) {
    config.refuse("inputNetFile", "a model, and not another config");
  }
  const bool is_caffe = is_prototxt(path);
  if (is_caffe && options.weights.empty() && config.has("inputParamsFile")) {
    options.weights = config.file("inputParamsFile");
  }
  const bool has_own_outputs = !options.outputs.empty();
  if (!has_own_outputs) {
    options.outputs = split_list(config.text("outDataNamesList"));
  }
  Model model =
      is_caffe ? load_caffe_at(path, options, configured_sizes(config)) : load_model(path, options);
  if (!is_caffe && options.input_shapes.empty()) {
    close_open_sizes(model, config);
  }
  if (!has_own_outputs && !options.outputs.empty()) {
    model.graph = within(config.path() + ": outDataNamesList",
                         [&] { return extract_outputs(model.graph, options.outputs); });
  }
  model.pictures = pictures_of(config);
  model.files.insert(model.files.begin(), config.path());
  note_model_type(config, is_caffe, notes);
  note_idle_normalization(config, notes);
  model.notes.insert(model.notes.begin(), notes.begin(), notes.end());
  return model;
}

}  // namespace plumb::tidl
