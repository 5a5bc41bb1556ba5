#pragma once

// A TensorFlow graph as its file has it, without protobuf's types.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/op.h"

namespace plumb::tensorflow {

struct NodeDef {
  std::string name;
  std::vector<std::string> inputs;  ///< "node", "node:1", or "^node" for a control input.

  /// Bools and element types are stored as integers. A shape is a list of integers, and is left out
  /// if its rank is unknown. Shapes in a list NAME are the attributes `listed_shape(NAME,
  /// position)`.
  OpSpec spec;

  std::string refusal;  ///< Set if an attribute is valid but unsupported.
};

struct GraphDef {
  std::vector<NodeDef> nodes;
  int producer = 0;  ///< The version of the format that it was written in.
};

/// Nothing if the bytes are not a GraphDef, binary or text.
std::optional<GraphDef> parse_graph_def(std::string_view bytes, const Limits& limits);

std::string listed_shape(std::string_view name, size_t position);

/// The type that TensorFlow gives this number. Fails, naming it, for a type that plumb lacks.
DType dtype_from_code(int64_t code);

/// "node 'conv1' (Conv2D)", for messages.
std::string describe(const NodeDef& node);

}  // namespace plumb::tensorflow
