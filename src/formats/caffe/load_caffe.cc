#include "formats/caffe/load_caffe.h"

#include <filesystem>

#include "formats/caffe/layer.h"
#include "formats/caffe/merge_scales.h"
#include "formats/caffe/transform.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb {
namespace caffe {
namespace {

/// Where a layer that has no translation is written, if the graph is exported.
constexpr std::string_view kDomain = "caffe";

const LayerKind* find_kind(std::string_view type) {
  static const LayerKinds kinds = [] {
    LayerKinds all;
    for (const LayerKinds& family : {window_layers(), arithmetic_layers(), normalization_layers(),
                                     movement_layers(), ssd_layers()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    return all;
  }();
  const auto found = std::find_if(kinds.begin(), kinds.end(),
                                  [&](const LayerKind& kind) { return kind.type == type; });
  return found == kinds.end() ? nullptr : &*found;
}

Shape input_shape(const NetworkInput& input, const Network& network, const LoadOptions& options) {
  auto chosen = options.input_shapes.find(input.name);
  if (chosen == options.input_shapes.end() && network.inputs.size() == 1) {
    chosen = options.input_shapes.find("");
  }
  if (chosen != options.input_shapes.end()) {
    if (element_count(chosen->second) == 0) {
      fail(ErrorKind::Usage, "<<shape>> gives it no elements");
    }
    return chosen->second;
  }
  if (!input.shape) {
    fail(ErrorKind::Usage, "{}, so give its shape, as in <<shape {}>>",
         input.is_from_dataset ? "it comes from a data layer, as in a network meant for training"
                               : "the file does not say how large it is",
         shell_word(input.name + "=1x3x224x224"));
  }
  return *input.shape;
}

ValueIds translate(Layer& layer) {
  const LayerKind* kind = find_kind(layer.type());
  if (kind == nullptr) {
    fail(ErrorKind::Unsupported, "the Caffe layer type {} is not supported", layer.type());
  }
  const size_t count = layer.bottoms().size();
  if (count < kind->least_bottoms || count > kind->most_bottoms) {
    const bool has_few = count < kind->least_bottoms;
    fail(ErrorKind::Malformed, "it has {}, but takes {} {}",
         counted(static_cast<int64_t>(count), "bottom"), has_few ? "at least" : "at most",
         has_few ? kind->least_bottoms : kind->most_bottoms);
  }
  ValueIds tops = kind->translate(layer);
  layer.review_unread_fields();
  if (tops.size() != layer.spec().tops.size()) {
    fail(ErrorKind::Unsupported, "plumb gives {} for this {} layer, not {}",
         counted(std::ssize(tops), "top"), layer.type(), layer.spec().tops.size());
  }
  return tops;
}

ValueIds translate_or_stand_in(Layer& layer) {
  try {
    return translate(layer);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported) {
      throw;
    }
    const OpSpec spec{.type = layer.type(),
                      .opset = 1,
                      .output_count = layer.spec().tops.size(),
                      .domain = std::string(kDomain)};
    return layer.graph().unsupported(spec, error.what(), layer.bottoms());
  }
}

void add_layer(const LayerSpec& spec, Translation& translation) {
  Translator& graph = translation.graph;
  graph.begin_layer(spec.name);
  Layer layer(spec, translation);
  const ValueIds tops = translate_or_stand_in(layer);
  for (size_t i = 0; i < tops.size(); ++i) {
    const ValueId top = graph.name_result(tops[i], spec.tops[i]);
    translation.tensors[spec.tops[i]] = top;
    if (const std::optional<Shape> shape = graph.shape_of(top)) {
      // Later layers divide by their bottoms' sizes.
      if (element_count(*shape) == 0) {
        fail(ErrorKind::BadShape, "its top '{}' would be {}, which has no elements", spec.tops[i],
             to_string(*shape));
      }
      graph.declare(top, exactly(*shape));
    }
  }
}

/// Returns the outputs. Where sizes do not fit, a network that is only to be described ends there,
/// and whoever walks its shapes can explain why.
ValueIds add_layers(Translation& translation, const LoadOptions& options) {
  const Network& network = translation.network;
  std::vector<std::string> outputs = network.outputs;
  for (const LayerSpec& spec : network.layers) {
    within(describe(spec), [&] { add_layer(spec, translation); });
    const std::optional<std::string>& misfit = translation.graph.first_misfit();
    if (misfit && !(options.structure_only && options.outputs.empty())) {
      fail(ErrorKind::BadShape, "{}: {}", describe(spec), *misfit);
    }
    if (misfit) {
      translation.remarks["The layers are listed only as far as"] = {"'" + spec.name + "'"};
      outputs = spec.tops;
      break;
    }
  }
  ValueIds ids;
  for (const std::string& name : outputs) {
    ids.push_back(translation.tensors.at(name));
  }
  return ids;
}

Model read_model(const std::string& path, const TextField& prototxt, const LoadOptions& options) {
  const Network network = read_network(prototxt, options.outputs);
  Weights weights(path, options.weights, options.structure_only);
  Translation translation{network, weights, options.limits};
  for (const NetworkInput& input : network.inputs) {
    translation.tensors[input.name] = within(fmt::format("input '{}'", input.name), [&] {
      return translation.graph.add_input(input.name, input_shape(input, network, options));
    });
  }
  ValueIds outputs = add_layers(translation, options);
  std::set<std::string> kept(options.added_outputs.begin(), options.added_outputs.end());
  kept.insert(options.new_inputs.begin(), options.new_inputs.end());
  Model model{.graph = merge_scales(std::move(translation.graph).finish(std::move(outputs)), kept),
              .info = {.graph_name = network.name, .producer = "Caffe"},
              .notes = network.notes};
  model.graph.set_limits(options.limits);
  if (!weights.path().empty()) {
    model.files.push_back(weights.path());
  }
  apply_transforms(network, options.structure_only, model);
  if (weights.note()) {
    model.notes.push_back(*weights.note());
  }
  for (const auto& [remark, layers] : translation.remarks) {
    model.notes.push_back(fmt::format("{} {}.", remark, listed(layers, 3)));
  }
  return model;
}

}  // namespace
}  // namespace caffe

bool is_prototxt(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) {
    return false;
  }
  const MappedFile file(path);
  const std::string first = first_field_name(file.text());
  if (first == "name" || first == "input" || first == "layer" || first == "layers") {
    return true;
  }
  // A Git LFS pointer, a web page or a TensorFlow graph may bear the extension too.
  const bool is_something_else =
      file.text().empty() || first == "version" || file.text().starts_with('<') || first == "node";
  return lowercase(path).ends_with(".prototxt") && !is_something_else;
}

void refuse_misplaced_weights(const std::string& path, const LoadOptions& options) {
  if (lowercase(path).ends_with(".caffemodel") && !is_prototxt(path)) {
    fail(ErrorKind::Usage,
         "{} holds weights. Pass the network's .prototxt as the model, and add <<weights {}>>",
         path, shell_word(path));
  }
  if (!options.weights.empty() && !is_prototxt(path) && !lowercase(path).ends_with(".xml")) {
    fail(ErrorKind::Usage,
         "<<weights>> goes with a Caffe .prototxt or an OpenVINO .xml, and {} is neither", path);
  }
}

std::optional<Model> load_caffe(const std::string& path, const LoadOptions& options) {
  if (!is_prototxt(path)) {
    return std::nullopt;
  }
  const MappedFile file(path);
  return within(path, [&] {
    return caffe::read_model(path, parse_text_format(file.text(), options.limits), options);
  });
}

}  // namespace plumb
