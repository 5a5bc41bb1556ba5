#pragma once

// A .prototxt as the layers that run at inference, wired by tensors that are written once.

#include <optional>
#include <string>
#include <vector>

#include "formats/caffe/params.h"
#include "tensor/shape.h"

namespace plumb::caffe {

struct LayerSpec {
  std::string name;         ///< Unique.
  std::string stored_name;  ///< As written, which is how the weights know it.
  std::string type;         ///< In today's spelling, even in the V1 format.

  /// The last value of a blob has the blob's name, unless an input has it. A value that an
  /// in-place layer overwrites is called BLOB@LAYER, after the layer that wrote it.
  std::vector<std::string> bottoms;
  std::vector<std::string> tops;

  Params params;  ///< The whole `layer` block.
};

/// "layer 'conv1' (Convolution, line 12)", for messages.
std::string describe(const LayerSpec& layer);

struct NetworkInput {
  std::string name;
  std::optional<Shape> shape;
  bool is_from_dataset = false;  ///< The top of a data layer.
};

struct Network {
  std::string name;
  std::vector<NetworkInput> inputs;
  std::vector<LayerSpec> data_layers;  ///< The first top of each is pictures, and is an input.
  std::vector<LayerSpec> layers;
  std::vector<std::string> outputs;
  std::vector<std::string> notes;
};

/// The TEST phase of `prototxt`, which must outlive the result. If `wanted` names tensors that it
/// has, they are the outputs. Layers and inputs that no output needs are left out.
Network read_network(const TextField& prototxt, const std::vector<std::string>& wanted);

}  // namespace plumb::caffe
