#pragma once

// Plain evaluation: slow, obvious, and the judge of everything quicker. Tensors go in and come
// out in their true types, narrow floats included.
//
// ONNX leaves some results open, and its runtimes differ on others. The operators follow
// onnx.reference, except where that contradicts both the specification and ONNX Runtime. Each such
// choice is stated at its operator.

#include <vector>

#include "graph/graph.h"

namespace plumb {

/// Runs one operator of any kind. Bodies are run by `runner`.
Tensors evaluate(const OpPtr& op, const Tensors& inputs, BodyRunner& runner);

/// Runs one operator of any kind. Bodies are interpreted, and only memory limits a result's size.
Tensors evaluate(const OpPtr& op, const Tensors& inputs);

/// Runs a graph, one node after another.
Tensors interpret(const Graph& graph, const Tensors& inputs);

/// Gives each of `results`, whose types and shapes are set, its value.
void evaluate_known(const PlainOp& op, Operands inputs, std::vector<Operand>& results);

}  // namespace plumb
