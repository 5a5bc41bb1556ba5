#include "formats/caffe/network.h"

#include <algorithm>
#include <map>
#include <set>

#include "formats/caffe/wiring.h"
#include "graph/name_pool.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::caffe {
namespace {

/// INNER_PRODUCT is now InnerProduct.
std::string modern_type(const std::string& enumerator) {
  static const std::map<std::string_view, std::string_view> irregular = {
      {"ABSVAL", "AbsVal"},
      {"ARGMAX", "ArgMax"},
      {"BNLL", "BNLL"},
      {"LRN", "LRN"},
      {"MVN", "MVN"},
      {"RELU", "ReLU"},
      {"PRELU", "PReLU"},
      {"HDF5_DATA", "HDF5Data"},
      {"HDF5_OUTPUT", "HDF5Output"},
      {"TANH", "TanH"},
      {"SOFTMAX_LOSS", "SoftmaxWithLoss"}};
  if (const auto found = irregular.find(enumerator); found != irregular.end()) {
    return std::string(found->second);
  }
  const std::string lower = lowercase(enumerator);
  std::string type;
  for (size_t i = 0; i < enumerator.size(); ++i) {
    if (enumerator[i] != '_') {
      type += i == 0 || enumerator[i - 1] == '_' ? enumerator[i] : lower[i];
    }
  }
  return type;
}

bool meets(const Params& state, const Params& rule) {
  const int64_t level = state.integer("level", 0);
  const std::vector<std::string> stages = state.texts("stage");
  const auto is_current = [&](const std::string& stage) {
    return std::find(stages.begin(), stages.end(), stage) != stages.end();
  };
  const std::vector<std::string> needed = rule.texts("stage");
  const std::vector<std::string> barred = rule.texts("not_stage");
  const int64_t least = rule.integer("min_level", level);
  const int64_t most = rule.integer("max_level", level);
  return rule.choice("phase", {"TRAIN", "TEST"}, "TEST") == "TEST" && least <= level &&
         level <= most && std::all_of(needed.begin(), needed.end(), is_current) &&
         std::none_of(barred.begin(), barred.end(), is_current);
}

bool is_included(const Params& state, const Params& layer) {
  const auto count_met = [&](std::string_view kind) {
    const std::vector<Params> rules = layer.blocks(kind);
    return std::count_if(rules.begin(), rules.end(),
                         [&](const Params& rule) { return meets(state, rule); });
  };
  return layer.has("include") ? count_met("include") > 0 : count_met("exclude") == 0;
}

bool only_scores(std::string_view type) {
  return type.ends_with("Loss") || is_one_of(type, {"Accuracy", "DetectionEvaluate", "HDF5Output"});
}

class NetworkReader {
 public:
  explicit NetworkReader(const TextField& prototxt) : prototxt_(prototxt), net_(prototxt) {}

  Network read() && {
    require_network();
    network_.name = net_.text("name");
    read_declared_inputs();
    const Params state = net_.block("state");
    const bool is_v1 = net_.has("layers");
    for (const Params& layer : net_.blocks(is_v1 ? "layers" : "layer")) {
      if (is_included(state, layer)) {
        read_layer(layer, is_v1);
      }
    }
    add_notes();
    return std::move(network_);
  }

 private:
  void require_network() const {
    if (net_.has("layer") && net_.has("layers")) {
      fail(ErrorKind::Malformed,
           "it mixes 'layer' with the V1 format's 'layers', which Caffe refuses too; use one");
    }
    if (net_.has("base_lr") || net_.has("net") || net_.has("train_net")) {
      fail(ErrorKind::Usage,
           "it describes a solver, not a network; pass the network, often called deploy.prototxt");
    }
    if (!net_.has("layer") && !net_.has("layers")) {
      fail(ErrorKind::Malformed, "it has no layers, so it is not a Caffe network");
    }
  }

  void read_declared_inputs() {
    const std::vector<std::string> names = net_.texts("input");
    std::vector<Shape> shapes;
    for (const Params& shape : net_.blocks("input_shape")) {
      shapes.push_back(shape.integers("dim", 1));
    }
    const std::vector<int64_t> sizes = net_.integers("input_dim", 1);
    if (!sizes.empty() && (sizes.size() != 4 * names.size() || !shapes.empty())) {
      fail(ErrorKind::Malformed,
           "it has {} 'input_dim' for {}; give four for each, or an 'input_shape' in their place",
           sizes.size(), counted(std::ssize(names), "input"));
    }
    for (auto first = sizes.begin(); first != sizes.end(); first += 4) {
      shapes.emplace_back(first, first + 4);
    }
    add_inputs(names, shapes, false);
  }

  void add_inputs(const std::vector<std::string>& names, const std::vector<Shape>& shapes,
                  bool are_from_dataset) {
    if (shapes.size() > 1 && shapes.size() != names.size()) {
      fail(ErrorKind::Malformed, "it gives {} shapes for {}", shapes.size(),
           counted(std::ssize(names), "input"));
    }
    for (size_t i = 0; i < names.size(); ++i) {
      if (names[i].empty() || !input_names_.insert(names[i]).second) {
        fail(ErrorKind::Malformed, "the input '{}' needs a name of its own", names[i]);
      }
      NetworkInput input{.name = names[i], .is_from_dataset = are_from_dataset};
      if (!shapes.empty()) {
        input.shape = shapes[std::min(i, shapes.size() - 1)];
      }
      network_.inputs.push_back(std::move(input));
    }
  }

  void read_input_layer(const LayerSpec& layer) {
    std::vector<Shape> shapes;
    for (const Params& shape : layer.params.block("input_param").blocks("shape")) {
      shapes.push_back(shape.integers("dim", 1));
    }
    if (layer.type == "MemoryData") {
      const Params sizes = layer.params.block("memory_data_param");
      shapes = {{sizes.required_size("batch_size"), sizes.required_size("channels"),
                 sizes.required_size("height"), sizes.required_size("width")},
                {sizes.required_size("batch_size")}};
    }
    add_inputs(layer.tops, shapes, layer.type != "Input");
    if (layer.type != "Input" && layer.type != "HDF5Data") {
      network_.data_layers.push_back(layer);
    } else if (layer.params.has("transform_param")) {
      network_.notes.push_back(fmt::format(
          "Caffe does not apply the 'transform_param' of the {} layer '{}', and nor does plumb: "
          "give it with <<mean>>, <<scale>> and <<channel-order>>, or in the data.",
          layer.type, layer.name));
    }
  }

  void read_layer(const Params& params, bool is_v1) {
    if (params.has("layer")) {
      fail(ErrorKind::Unsupported,
           "it is in the V0 format of 2013; upgrade it with Caffe's upgrade_net_proto_text");
    }
    LayerSpec layer{.stored_name = params.text("name"),
                    .type = is_v1 ? modern_type(params.text("type")) : params.text("type"),
                    .bottoms = params.texts("bottom"),
                    .tops = params.texts("top"),
                    .params = params};
    if (layer.type.empty()) {
      fail(ErrorKind::Malformed, "the layer on line {} has no type", params.line());
    }
    layer.name = layer_names_.claim(layer.stored_name.empty() ? layer.type : layer.stored_name);
    if (layer.type == "Input" || (layer.type.ends_with("Data") && layer.type != "DummyData")) {
      within(describe(layer), [&] { read_input_layer(layer); });
    } else if (only_scores(layer.type)) {
      left_out_.push_back(fmt::format("'{}'", layer.name));
    } else if (!is_idle_dropout(layer)) {
      network_.layers.push_back(std::move(layer));
    }
  }

  static bool is_idle_dropout(const LayerSpec& layer) {
    const Params dropout = layer.params.block("dropout_param");
    dropout.ignore({"dropout_ratio", "engine"});
    return layer.type == "Dropout" && layer.bottoms == layer.tops && layer.params.unread().empty();
  }

  void add_notes() {
    if (!left_out_.empty()) {
      network_.notes.push_back(fmt::format(
          "Layers that only score against labels were left out: {}.", listed(left_out_, 4)));
    }
    std::set<std::string> unknown;
    for (const TextField& field : prototxt_.fields) {
      if (!is_one_of(field.name, {"name", "input", "input_shape", "input_dim", "layer", "layers",
                                  "state", "force_backward", "debug_info"})) {
        unknown.insert(fmt::format("'{}'", field.name));
      }
    }
    if (!unknown.empty()) {
      network_.notes.push_back(
          fmt::format("A fork's settings for the whole network were ignored: {}.",
                      listed(std::vector<std::string>(unknown.begin(), unknown.end()))));
    }
  }

  const TextField& prototxt_;
  Params net_;
  Network network_;
  NamePool layer_names_;
  std::set<std::string> input_names_;
  std::vector<std::string> left_out_;
};

}  // namespace

std::string describe(const LayerSpec& layer) {
  return fmt::format("layer '{}' ({}, line {})", layer.name, layer.type, layer.params.line());
}

Network read_network(const TextField& prototxt, const std::vector<std::string>& wanted) {
  Network network = NetworkReader(prototxt).read();
  wire(network, wanted);
  return network;
}

}  // namespace plumb::caffe
