#pragma once

// What differs between a span of the model and the reference's version of it.

#include <optional>
#include <string>

#include "diagnose/models/model_pair.h"

namespace plumb {

/// One thing of the reference's that, given to one node of the model, makes its span right.
struct NodeEdit {
  std::string node;
  OpPtr op;  ///< In place of the node's own, or null.
  size_t input = 0;
  Tensor constant;  ///< In place of that input, or absent.

  const Node* origin = nullptr;  ///< The reference's node that it is taken from.

  std::string kind;     ///< Alike for the same fault in another place, such as "Resize mode".
  std::string message;  ///< A sentence on both sides.

  /// The constant is as a conversion to float16 flushes or clamps it.
  bool is_lost_in_half = false;

  /// The constant is of integers, or stands for what the model computes from its inputs' sizes.
  bool may_hold_sizes = false;
};

/// How closely the span's result agrees with the reference's once the edits are made.
double db_with(const ModelPair& pair, const ModelSpan& span, const std::vector<NodeEdit>& edits);

/// Tries the reference's attributes, constants and operators, one at a time.
std::optional<NodeEdit> find_node_edit(const ModelPair& pair, const ModelSpan& span);

/// A sentence on the output that the span ends with, if that holds another of the reference's.
std::string describe_misplaced_output(const ModelPair& pair, const ModelSpan& span);

/// A sentence on how the span's result relates to the reference's, if that can be told.
std::string describe_result(const ModelPair& pair, const ModelSpan& span);

/// A line for each node that computes, such as "conv1: Conv, strides [2, 2], 16x3x3x3".
std::vector<std::string> list_nodes(const Graph& graph, const std::vector<NodeId>& nodes);

}  // namespace plumb
