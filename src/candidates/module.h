#pragma once

// A reference that runs in the caller's own framework, such as a PyTorch module. It is wrapped as
// a graph of one node, so that whatever takes a reference takes this one.

#include <functional>
#include <string>
#include <vector>

#include "data/npz.h"
#include "graph/graph.h"

namespace plumb {

struct ModuleTensor {
  std::string name;
  std::string layer;  ///< The part of the module that computed it. Empty for an output.
  std::string type;   ///< That part's class.
  Tensor values;
};

/// Gives the outputs for one sample and, `with_layers`, first the tensors inside it, in running
/// order and under names that differ.
using Module =
    std::function<std::vector<ModuleTensor>(const NamedTensors& inputs, bool with_layers)>;

/// A graph that calls the module, with the inputs and outputs of `model`, as reals.
Graph graph_of_module(Module module, const Graph& model);

/// The node of such a graph that calls the module, or null.
const Node* find_module_call(const Graph& graph);

/// All that the module records for the inputs of that node.
std::vector<ModuleTensor> record_module(const Node& call, const Tensors& inputs);

/// An operator that takes the same inputs, and gives the float32 tensor of that name.
OpPtr tap_module(const Node& call, const std::string& tensor);

}  // namespace plumb
