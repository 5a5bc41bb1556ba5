#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/node_limits.h"
#include "formats/onnx/tensor_reader.h"
#include "formats/onnx/wire.h"
#include "graph/graph.h"

namespace plumb::onnx {

/// What all the graphs of one model share while they are read.
struct ReadContext {
  TensorReader tensors;
  Limits limits;
  std::map<std::string, int> opsets;              ///< By domain.
  int graph_opset = node_limits::kEarliestOpset;  ///< The latest that the model or a function uses.
  std::vector<std::string> notes;
};

/// `version` of `domain`, once it is known to be one that plumb reads.
int checked_opset(const std::string& domain, int64_t version);

/// A model's main graph, whose nodes have unique names and call no functions. The elements of its
/// tensors are taken out of `proto`.
Graph read_graph(GraphProto& proto, ReadContext& context);

}  // namespace plumb::onnx
