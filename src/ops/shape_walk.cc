#include "ops/shape_walk.h"

#include <algorithm>

#include "ops/evaluate.h"
#include "support/error.h"

namespace plumb {
namespace {

Operand operand_of(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), tensor};
}

std::vector<Operand> dynamic_results(const OpPtr& op, const std::vector<Operand>& inputs) {
  if (!std::all_of(inputs.begin(), inputs.end(), is_small_and_known)) {
    return {};
  }
  Tensors values;
  for (const Operand& input : inputs) {
    values.push_back(input.value);
  }
  std::vector<Operand> results;
  for (const Tensor& result : evaluate(op, values)) {
    results.push_back(operand_of(result));
  }
  return results;
}

const Graph& body_named(const Node& node, std::string_view name) {
  return *std::get<GraphPtr>(*node.op->spec().attributes.find(name));
}

std::vector<Operand> outputs_of(const ShapeWalk& walk) {
  std::vector<Operand> outputs;
  for (const ValueId id : walk.graph().outputs()) {
    outputs.push_back(walk[id]);
  }
  return outputs;
}

/// What both have in common: a shape without elements, or nothing.
Operand common_shape(const Operand& a, const Operand& b) {
  return a && b && a.shape == b.shape ? Operand{a.dtype, a.shape} : Operand{};
}

}  // namespace

std::vector<Operand> operands_of(const Tensors& inputs) {
  // A small input, such as a rate or a target size, may decide other shapes.
  constexpr int64_t kMostDecidingElements = 64;
  std::vector<Operand> operands;
  for (const Tensor& data : inputs) {
    operands.push_back(
        {data.dtype(), data.shape(), data.size() <= kMostDecidingElements ? data : Tensor()});
  }
  return operands;
}

bool has_fixed_shape(const Value& value) {
  return value.declared && std::all_of(value.declared->begin(), value.declared->end(),
                                       [](const Dim& dim) { return dim.is_fixed(); });
}

std::vector<Operand> guess_inputs(const Graph& graph, int64_t size) {
  std::map<std::string, int64_t> symbols;
  std::vector<Operand> inputs;
  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    Operand& operand = inputs.emplace_back();
    if (!input.declared) {
      continue;
    }
    operand.dtype = input.dtype;
    const DeclaredShape& dims = *input.declared;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const bool is_channels = dims.size() == 4 && axis == 1 && !dims[3].is_fixed();
      int64_t guess = is_channels ? 3 : size;
      guess = axis == 0 || dims[axis].symbol.starts_with("batch") ? 1 : guess;
      // Some exporters call every open size "?", which does not make them equal.
      if (!dims[axis].symbol.empty() && dims[axis].symbol != "?") {
        guess = symbols.emplace(dims[axis].symbol, guess).first->second;
      }
      operand.shape.push_back(dims[axis].is_fixed() ? dims[axis].size : guess);
    }
  }
  return inputs;
}

ShapeWalk::ShapeWalk(const Graph& graph, std::vector<Operand> inputs, ShapeEdits edits)
    : graph_(&graph),
      inputs_(std::move(inputs)),
      edits_(std::move(edits)),
      outcomes_(graph.nodes().size()) {
  values_.reserve(graph.values().size());
  for (const Value& value : graph.values()) {
    values_.push_back(operand_of(value.constant));
  }
  inputs_.resize(graph.inputs().size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Value& input = graph.value(graph.inputs()[i]);
    within(fmt::format("input '{}'", input.name), [&] { element_count(inputs_[i].shape); });
    values_[graph.inputs()[i]] = inputs_[i];
    if (input.declared && input.declared->size() == inputs_[i].rank()) {
      for (size_t axis = 0; axis < inputs_[i].rank(); ++axis) {
        symbols_.emplace((*input.declared)[axis].symbol, inputs_[i].shape[axis]);
      }
    }
  }
  symbols_.erase("");
  symbols_.erase("?");
  for (NodeId id = 0; id < graph.nodes().size() && !failure_; ++id) {
    visit(id);
  }
}

std::vector<Operand> ShapeWalk::operands(NodeId id) const {
  std::vector<Operand> operands;
  operands.reserve(graph_->node(id).inputs.size());
  for (const ValueId input : graph_->node(id).inputs) {
    operands.push_back((*this)[input]);
  }
  if (const auto edit = edits_.find(id); edit != edits_.end()) {
    for (const auto& [position, operand] : edit->second.inputs) {
      operands.at(position) = operand;
    }
  }
  return operands;
}

int64_t ShapeWalk::macs() const {
  int64_t total = 0;
  for (const Outcome& outcome : outcomes_) {
    total = saturating_sum(total, outcome.macs);
  }
  return total;
}

void ShapeWalk::visit(NodeId id) {
  const Node& node = graph_->node(id);
  Outcome& outcome = outcomes_[id];
  const auto edit = edits_.find(id);
  if (edit != edits_.end() && edit->second.is_skipped) {
    return;
  }
  std::vector<Operand> results;
  try {
    results = results_of(id);
  } catch (const Error& error) {
    // Shapes that are over a limit still fit, so there is no mistake to look for.
    if (error.kind() == ErrorKind::Unsupported || error.public_kind() == ErrorKind::Limit) {
      outcome.refusal = error.what();
    } else {
      failure_ = Failure{id, error.what()};
    }
  }
  if (failure_) {
    return;
  }
  results.resize(node.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) {
    Operand& value = values_[node.outputs[i]];
    value = results[i] ? results[i] : declared_operand(node.outputs[i]);
    if (value && outcome.basis != Basis::Declared) {
      outcome.basis = results[i] ? Basis::Computed : Basis::Declared;
    }
    if (edit != edits_.end() && edit->second.outputs.contains(i)) {
      value = {graph_->value(node.outputs[i]).dtype, edit->second.outputs.at(i)};
    }
  }
}

std::vector<Operand> ShapeWalk::results_of(NodeId id) {
  const Node& node = graph_->node(id);
  const auto edit = edits_.find(id);
  const OpPtr& op = edit != edits_.end() && edit->second.op ? edit->second.op : node.op;
  if (!op->is_supported()) {
    return {};
  }
  std::vector<Operand> inputs = operands(id);
  if (op->is("If")) {
    return branch_results(id, inputs);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (node.inputs[i] != kNone && !inputs[i]) {
      return {};
    }
  }
  if (op->is("Loop")) {
    return loop_results(id, inputs);
  }
  if (dynamic_cast<const DynamicOp*>(op.get()) != nullptr) {
    return bodies_of(node).empty() ? dynamic_results(op, inputs) : std::vector<Operand>();
  }
  return infer_results(op, std::move(inputs), &outcomes_[id].macs, graph_->limits());
}

/// Takes in the walk of a body that is sure to run, so that its failure is this node's.
std::vector<Operand> ShapeWalk::walk_body(NodeId id, ShapeWalk body) {
  const auto walk = std::make_shared<const ShapeWalk>(std::move(body));
  if (const std::optional<Failure>& inner = walk->failure()) {
    const Node& culprit = walk->graph().node(inner->node);
    failure_ = Failure{id, fmt::format("{}: {}", describe(culprit), inner->message), walk};
  }
  outcomes_[id].macs = walk->macs();
  return outputs_of(*walk);
}

std::vector<Operand> ShapeWalk::branch_results(NodeId id, const std::vector<Operand>& operands) {
  const Node& node = graph_->node(id);
  if (operands.empty()) {
    return {};
  }
  const std::vector<Operand> captures(operands.begin() + 1, operands.end());
  if (const Tensor& condition = operands.front().value) {
    const bool holds = condition.to_int64() != 0;
    return walk_body(id,
                     ShapeWalk(body_named(node, holds ? "then_branch" : "else_branch"), captures));
  }
  // A branch whose shapes do not fit is taken to be the one that is meant for other inputs.
  ShapeWalk first(body_named(node, "then_branch"), captures);
  const ShapeWalk second(body_named(node, "else_branch"), captures);
  if (first.failure() && second.failure()) {
    return walk_body(id, std::move(first));
  }
  outcomes_[id].macs = std::max(first.macs(), second.macs());
  std::vector<Operand> results = outputs_of(first.failure() ? second : first);
  const std::vector<Operand> others = outputs_of(second.failure() ? first : second);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = common_shape(results[i], Operands(others)[i]);
  }
  return results;
}

/// Walks the first turn. A carried tensor that keeps its shape in that turn is taken to keep it.
std::vector<Operand> ShapeWalk::loop_results(NodeId id, const std::vector<Operand>& operands) {
  const Graph& body = body_named(graph_->node(id), "body");
  const auto may_be_zero = [](const Operand& given) {
    return given && (!given.value || given.value.to_int64() <= 0);
  };
  if (operands.size() < 2 + body.capture_count()) {
    return {};
  }
  const size_t carried = operands.size() - 2 - body.capture_count();
  std::vector<Operand> inputs = operands;
  inputs[0] = {DType::Int64, {}};
  inputs[1] = {DType::Bool, {}};
  for (size_t i = 0; i < carried; ++i) {
    inputs[2 + i].value = {};
  }
  const std::vector<Operand> outputs = walk_body(id, ShapeWalk(body, inputs));
  if (failure_ && (may_be_zero(operands[0]) || may_be_zero(operands[1]))) {
    failure_.reset();
  }
  std::vector<Operand> results;
  for (size_t i = 0; i < carried; ++i) {
    results.push_back(common_shape(inputs[2 + i], Operands(outputs)[1 + i]));
  }
  return results;
}

Operand ShapeWalk::declared_operand(ValueId id) const {
  const Value& value = graph_->value(id);
  if (!value.declared) {
    return {};
  }
  Shape shape;
  for (const Dim& dim : *value.declared) {
    const auto bound = symbols_.find(dim.symbol);
    shape.push_back(bound == symbols_.end() ? dim.size : bound->second);
  }
  try {
    element_count(shape);
  } catch (const Error&) {
    return {};  // A size is open, or implausibly large.
  }
  return {value.dtype, std::move(shape)};
}

}  // namespace plumb
