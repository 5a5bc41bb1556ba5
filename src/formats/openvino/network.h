#pragma once

// An OpenVINO IR as its XML has it: layers, and the edges between their ports.

#include <optional>
#include <pugixml.hpp>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "graph/name_pool.h"

namespace plumb::openvino {

/// One output of a layer, by their positions.
struct Port {
  size_t layer = 0;
  size_t output = 0;
};

struct OutputDef {
  pugi::xml_node xml;
  std::string name;  ///< Of its tensor. Unique in the whole model.
  size_t reader_count = 0;
};

struct LayerDef {
  pugi::xml_node xml;
  std::string name;  ///< Unique in the whole model.
  std::string type;
  int version = 0;  ///< The number of its opset, or 0 for an extension.
  std::vector<Port> inputs;
  std::vector<OutputDef> outputs;
};

/// "layer 'conv1' (Convolution)", for messages.
std::string describe(const LayerDef& layer);

/// The names that a model's networks have taken.
struct Names {
  NamePool layers;
  NamePool tensors;
};

/// The main graph, or a body. Fails if its edges do not fit its ports, or form a cycle.
class Network {
 public:
  /// `xml` has the children `layers` and `edges`. Its document must outlive the network.
  Network(pugi::xml_node xml, Names& names);

  /// In the file's order.
  const std::vector<LayerDef>& layers() const { return layers_; }
  const std::vector<size_t>& running_order() const { return running_order_; }
  const OutputDef& output(Port port) const { return layers_[port.layer].outputs[port.output]; }

  /// The positions of the layers of one type, such as "Parameter".
  std::vector<size_t> layers_of(std::string_view type) const;

  /// The position of the layer with that id. Fails if there is none.
  size_t layer_with_id(std::string_view id) const;

  std::optional<Port> find_tensor(const std::string& name) const;

  /// What the model calls the output that a Result layer is.
  std::string result_name(size_t layer) const;

 private:
  void connect(pugi::xml_node edges);
  void name_tensors(NamePool& names);
  void add_other_names();
  void sort();

  std::vector<LayerDef> layers_;
  std::unordered_map<std::string_view, size_t> by_id_;
  std::unordered_map<std::string, Port> by_tensor_;
  std::vector<size_t> running_order_;
};

/// The position of the port with that id among a layer's "input" or "output" ports.
size_t port_position(pugi::xml_node layer, const char* side, std::string_view id);

}  // namespace plumb::openvino
