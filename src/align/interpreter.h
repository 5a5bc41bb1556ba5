#pragma once

// A graph run one node at a time. Alignment needs this and not an observer, because it computes
// nodes ahead of their turn, and carries on past one that fails.

#include <vector>

#include "candidates/op_runner.h"

namespace plumb {

/// One interpretation of a dump is preferred to another only if it matches this much better.
inline constexpr double kClearlyBetterDb = 3;

/// By value id. Those that have not been computed are absent.
using TensorValues = std::vector<Tensor>;

/// The constants and the inputs.
TensorValues starting_values(const Graph& graph, const Tensors& inputs);

/// False, with nothing changed, if an input is absent or is more than the node can take.
bool try_node(const Node& node, TensorValues& values, const OpRunner& runner);

TensorValues all_values(const Graph& graph, const Tensors& inputs, ThreadPool& pool);

/// The result of the activation, bias or the like that alone reads `id`, which a runtime may have
/// fused into the layer before it. kNone if there is no such node.
ValueId fused_successor(const Graph& graph, ValueId id);

/// The shape without its sizes of 1, which dumps add and drop freely.
Shape squeezed(Shape shape);

}  // namespace plumb
