#pragma once

// What is done to a model's messages before they become a graph.

#include <string>
#include <vector>

#include "formats/onnx/wire.h"
#include "support/limits.h"

namespace plumb::onnx {

/// Gives every node, in bodies too, a name of its own. The first of each name keeps it; a node
/// without one is named after its type and its place in the file, as in "Conv_12".
void name_nodes(GraphProto& graph);

/// Replaces each call of a local function by that function's nodes, named "CALL/NODE".
void inline_functions(ModelProto& model, const Limits& limits);

/// The tensors that a graph itself defines: inputs, initializers and its nodes' outputs.
std::unordered_set<std::string> names_defined(const GraphProto& graph);

/// The tensors that a node's bodies read from outside them, each once.
std::vector<std::string> outer_names(const NodeProto& node);

/// The positions of the nodes, each after those that it reads from, and otherwise in the file's
/// order. Fails, naming the nodes, if there is a cycle.
std::vector<int> running_order(const GraphProto& graph);

}  // namespace plumb::onnx
