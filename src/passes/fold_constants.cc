#include "graph/rewrite.h"
#include "ops/array/reshape.h"
#include "ops/evaluate.h"
#include "ops/trace.h"
#include "passes/simplify.h"
#include "support/error.h"
#include "support/memory.h"

namespace plumb {
namespace {

// A result may always have kSmallElements, and beyond that kMostGrowth times its inputs' elements.
constexpr int64_t kSmallElements = 4096;
constexpr int64_t kMostGrowth = 2;
constexpr int64_t kUsualElementBytes = sizeof(float);

/// A cast of low-bit weights is the first step of dequantizing them.
bool widens_weights(const Op& op, const Tensors& inputs) {
  return op.is_any({"Cast", "CastLike"}) && is_low_bit(Inputs(inputs)[0].dtype()) &&
         inputs[0].size() > kSmallElements;
}

bool may_fold(const Node& node, const Tensors& inputs) {
  const Op& op = *node.op;
  const bool is_random = op.type().starts_with("Random") || op.is("Bernoulli") ||
                         op.is("Multinomial") || (op.is("Dropout") && node.inputs.size() > 2);
  const bool quantizes =
      op.traits().quantizes || op.traits().dequantizes || widens_weights(op, inputs);
  // Nodes with bodies are not folded, since a Loop might never end.
  return !is_random && !quantizes && bodies_of(node).empty();
}

/// The shapes of an operator's results, found without computing them.
std::vector<Shape> result_shapes(const OpPtr& op, const Tensors& inputs, const Limits& limits) {
  const InputSet needed = op->traits().shape_inputs;
  std::vector<Operand> operands;
  for (const Tensor& input : inputs) {
    const bool is_needed = needed.contains(operands.size());
    operands.push_back({input.dtype(), input.shape(), is_needed ? input : Tensor()});
  }
  if (const auto* plain = dynamic_cast<const PlainOp*>(op.get())) {
    return plain->output_shapes(operands);
  }
  Trace trace(limits);
  Terms terms;
  for (const Operand& operand : operands) {
    terms.push_back(operand ? trace.add(operand) : Term{});
  }
  std::vector<Shape> shapes;
  if (trace.can_apply(*op, terms)) {
    for (const Term result : trace.apply(op, terms)) {
      shapes.push_back(trace.shape(result));
    }
  }
  return shapes;
}

/// `room` is in elements.
bool grows_too_much(const OpPtr& op, const Tensors& inputs, int64_t room, const Limits& limits) {
  int64_t allowed = 0;
  for (const Tensor& input : inputs) {
    allowed += kMostGrowth * input.size();
  }
  const std::vector<Shape> shapes = result_shapes(op, inputs, limits);
  return std::any_of(shapes.begin(), shapes.end(), [&](const Shape& shape) {
    return element_count(shape) > std::max(std::min(allowed, room), kSmallElements);
  });
}

/// The node's results, or none if it is to stay.
Tensors folded_results(const Node& node, const Rewrite& rewrite, int64_t room,
                       const Limits& limits) {
  Tensors inputs;
  for (const ValueId id : node.inputs) {
    if (id != kNone && !rewrite.value(id).constant) {
      return {};
    }
    inputs.push_back(id == kNone ? Tensor() : rewrite.value(id).constant);
  }
  try {
    // Weights that are tied, but are needed in two shapes, stay one piece of memory.
    if (dynamic_cast<const ReshapingOp*>(node.op.get()) != nullptr &&
        inputs[0].size() > kSmallElements) {
      return {inputs[0].reshaped(result_shapes(node.op, inputs, limits).front())};
    }
    const bool folds = may_fold(node, inputs) && !grows_too_much(node.op, inputs, room, limits);
    return folds ? evaluate(node.op, inputs) : Tensors();
  } catch (const Error& error) {
    if (is_over_memory(error)) {
      throw;
    }
    return {};  // The run reports it, if it ever reaches the node.
  }
}

}  // namespace

Graph fold_constants(const Graph& graph) {
  Rewrite rewrite(graph);
  // What does not fit is left to the run, which knows its exact size and can refuse it by name.
  const int64_t room = graph.limits().tensor_bytes / kUsualElementBytes;
  int64_t folded_bytes = 0;
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const Node& node = graph.node(id);
    Tensors results = folded_results(node, rewrite, room, graph.limits());
    if (results.empty()) {
      continue;
    }
    for (size_t i = 0; i < results.size(); ++i) {
      folded_bytes += static_cast<int64_t>(results[i].byte_size());
      rewrite.set_constant(node.outputs[i], std::move(results[i]));
    }
    // To fold less in less memory would change what a narrow model rounds.
    within(describe(node), [&] {
      graph.limits().require_memory(folded_bytes, "the constants that are computed up to here");
    });
    rewrite.remove(id);
  }
  return std::move(rewrite).finish();
}

}  // namespace plumb
