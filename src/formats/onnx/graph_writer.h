#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/onnx/wire.h"
#include "graph/graph.h"

namespace plumb::onnx {

/// An initializer that still lacks its elements, since where they go depends on the size of all.
struct PendingTensor {
  TensorProto* proto;
  Tensor tensor;  ///< In a WrittenGraph, its bytes are packed as the file holds them.
};

struct WrittenGraph {
  std::vector<PendingTensor> initializers;
  std::map<std::string, int> opsets;  ///< Of every domain in use.
};

/// Fills `proto` with a model's main graph. Every tensor gets a name that is unique in the whole
/// model, which satisfies ONNX's scoping; those of the main graph keep theirs.
WrittenGraph write_graph(const Graph& graph, GraphProto& proto);

/// Its name, its type and any declared shape.
void write_value(const Value& value, const std::string& name, ValueProto& proto);
void write_shape(const DeclaredShape& shape, ValueProto& proto);

}  // namespace plumb::onnx
