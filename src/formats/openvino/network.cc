#include "formats/openvino/network.h"

#include <queue>

#include "support/error.h"
#include "support/parse_number.h"
#include "support/text.h"

namespace plumb::openvino {
namespace {

constexpr size_t kMostPorts = 4096;

/// Every output may copy its layer's name, so a longer one could take much memory.
constexpr size_t kLongestLayerName = 4096;

int opset_of(std::string_view version) {
  constexpr std::string_view kPrefix = "opset";
  return version.starts_with(kPrefix)
             ? parse_number<int>(version.substr(kPrefix.size())).value_or(0)
             : 0;
}

size_t count_ports(pugi::xml_node layer, const char* side) {
  const auto ports = layer.child(side).children("port");
  const auto count = static_cast<size_t>(std::distance(ports.begin(), ports.end()));
  if (count > kMostPorts) {
    fail(ErrorKind::Limit, "it has {} {}s; the most is {}", count, side, kMostPorts);
  }
  return count;
}

/// A tensor may have several names, between commas.
std::vector<std::string> names_in(std::string_view list) {
  const std::string kComma(1, '\0');  // XML cannot hold it.
  std::vector<std::string> names = split(replaced(list, "\\,", kComma), ",");
  for (std::string& name : names) {
    name = replaced(name, kComma, ",");
  }
  return names;
}

/// The layer's own or, failing that, the first that is no mere number.
std::string best_name(std::string_view list, const std::string& layer) {
  const std::vector<std::string> names = names_in(list);
  if (names.empty() || std::count(names.begin(), names.end(), layer) > 0) {
    return names.empty() ? "" : layer;
  }
  const auto is_word = [](const std::string& name) { return !parse_number<int64_t>(name); };
  const auto word = std::find_if(names.begin(), names.end(), is_word);
  return word != names.end() ? *word : names.front();
}

}  // namespace

std::string describe(const LayerDef& layer) {
  return fmt::format("layer '{}' ({})", layer.name, layer.type);
}

size_t port_position(pugi::xml_node layer, const char* side, std::string_view id) {
  size_t position = 0;
  for (const pugi::xml_node port : layer.child(side).children("port")) {
    if (port.attribute("id").value() == id) {
      return position;
    }
    ++position;
  }
  fail(ErrorKind::Malformed, "layer '{}' has no {} port '{}'", layer.attribute("name").value(),
       side, id);
}

Network::Network(pugi::xml_node xml, Names& names) {
  for (const pugi::xml_node node : xml.child("layers").children("layer")) {
    const std::string_view id = node.attribute("id").value();
    if (!by_id_.emplace(id, layers_.size()).second) {
      fail(ErrorKind::Malformed, "two layers have the id '{}'", id);
    }
    const std::string name = node.attribute("name").value();
    if (name.size() > kLongestLayerName) {
      fail(ErrorKind::Limit, "the name of layer '{}' has {} bytes; the most is {}", id, name.size(),
           kLongestLayerName);
    }
    LayerDef& layer = layers_.emplace_back(LayerDef{.xml = node});
    layer.name = names.layers.claim(name.empty() ? fmt::format("layer_{}", id) : name);
    layer.type = node.attribute("type").value();
    layer.version = opset_of(node.attribute("version").value());
    within(describe(layer), [&] {
      layer.inputs.assign(count_ports(node, "input"), {kNone});
      layer.outputs.reserve(count_ports(node, "output"));
    });
    for (const pugi::xml_node port : node.child("output").children("port")) {
      layer.outputs.push_back({port});
    }
  }
  connect(xml.child("edges"));
  name_tensors(names.tensors);
  add_other_names();
  sort();
}

size_t Network::layer_with_id(std::string_view id) const {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) {
    fail(ErrorKind::Malformed, "layer '{}' is referred to, but there is none with that id", id);
  }
  return found->second;
}

void Network::connect(pugi::xml_node edges) {
  for (const pugi::xml_node edge : edges.children("edge")) {
    const size_t from = layer_with_id(edge.attribute("from-layer").value());
    LayerDef& to = layers_[layer_with_id(edge.attribute("to-layer").value())];
    const size_t output =
        port_position(layers_[from].xml, "output", edge.attribute("from-port").value());
    Port& input = to.inputs[port_position(to.xml, "input", edge.attribute("to-port").value())];
    if (input.layer != kNone) {
      fail(ErrorKind::Malformed, "two edges lead to one input of {}", describe(to));
    }
    input = {from, output};
    ++layers_[from].outputs[output].reader_count;
  }
  for (const LayerDef& layer : layers_) {
    const auto is_loose = [](Port input) { return input.layer == kNone; };
    if (std::any_of(layer.inputs.begin(), layer.inputs.end(), is_loose) ||
        (layer.type == "Result" && layer.inputs.size() != 1)) {
      fail(ErrorKind::Malformed, "no edge leads to an input of {}", describe(layer));
    }
  }
}

/// Where a port has no name, OpenVINO calls the tensor after its layer.
void Network::name_tensors(NamePool& names) {
  for (const bool is_own : {true, false}) {
    for (size_t position = 0; position < layers_.size(); ++position) {
      LayerDef& layer = layers_[position];
      for (size_t i = 0; i < layer.outputs.size(); ++i) {
        OutputDef& output = layer.outputs[i];
        const std::string derived =
            layer.outputs.size() == 1 ? layer.name : fmt::format("{}.{}", layer.name, i);
        const std::string name =
            is_own ? best_name(output.xml.attribute("names").value(), layer.name) : derived;
        if (output.name.empty() && !name.empty()) {
          output.name = names.claim(name);
          by_tensor_[output.name] = {position, i};
        }
      }
    }
  }
}

/// A caller may ask for a tensor by any of its names.
void Network::add_other_names() {
  for (size_t position = 0; position < layers_.size(); ++position) {
    const std::vector<OutputDef>& outputs = layers_[position].outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      for (const std::string& name : names_in(outputs[i].xml.attribute("names").value())) {
        by_tensor_.emplace(name, Port{position, i});
      }
    }
  }
}

/// The order is the file's own wherever the edges allow.
void Network::sort() {
  std::vector<std::vector<size_t>> readers(layers_.size());
  std::vector<size_t> awaited(layers_.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t position = 0; position < layers_.size(); ++position) {
    for (const Port input : layers_[position].inputs) {
      readers[input.layer].push_back(position);
    }
    if ((awaited[position] = layers_[position].inputs.size()) == 0) {
      ready.push(position);
    }
  }
  while (!ready.empty()) {
    running_order_.push_back(ready.top());
    ready.pop();
    for (const size_t reader : readers[running_order_.back()]) {
      if (--awaited[reader] == 0) {
        ready.push(reader);
      }
    }
  }
  const auto stuck = std::find_if(awaited.begin(), awaited.end(), [](size_t n) { return n > 0; });
  if (stuck != awaited.end()) {
    fail(ErrorKind::Malformed, "its edges form a cycle, at or before {}",
         describe(layers_[stuck - awaited.begin()]));
  }
}

std::vector<size_t> Network::layers_of(std::string_view type) const {
  std::vector<size_t> found;
  for (size_t position = 0; position < layers_.size(); ++position) {
    if (layers_[position].type == type) {
      found.push_back(position);
    }
  }
  return found;
}

std::optional<Port> Network::find_tensor(const std::string& name) const {
  const auto found = by_tensor_.find(name);
  return found == by_tensor_.end() ? std::nullopt : std::optional(found->second);
}

std::string Network::result_name(size_t layer) const {
  const std::string& tensor = output(layers_[layer].inputs.front()).name;
  const std::string own = best_name(layers_[layer].xml.attribute("output_names").value(), tensor);
  return own.empty() ? tensor : own;
}

}  // namespace plumb::openvino
