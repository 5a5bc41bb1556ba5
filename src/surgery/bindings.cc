#include "surgery/bindings.h"

#include <set>

#include "data/input_spec.h"
#include "graph/rewrite.h"
#include "ops/shape_walk.h"
#include "passes/simplify.h"
#include "support/error.h"

namespace plumb {
namespace {

// Two trial sizes that the usual strides divide. A dimension that differs between the two trials is
// dynamic.
constexpr int64_t kFirstGuess = 128;
constexpr int64_t kSecondGuess = 256;

bool is_fixed(const std::optional<DeclaredShape>& shape) {
  return shape &&
         std::all_of(shape->begin(), shape->end(), [](const Dim& dim) { return dim.is_fixed(); });
}

/// Inputs for the second trial, in which a dynamic first axis differs too.
std::vector<Operand> other_guess(const Graph& graph) {
  std::vector<Operand> inputs = guess_inputs(graph, kSecondGuess);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<DeclaredShape>& declared = graph.value(graph.inputs()[i]).declared;
    if (inputs[i] && !declared->empty() && !declared->front().is_fixed()) {
      inputs[i].shape.front() = 2;
    }
  }
  return inputs;
}

/// Works out which of a tensor's sizes are the same for all inputs.
class ShapeFinder {
 public:
  explicit ShapeFinder(const Graph& graph)
      : graph_(graph),
        first_(graph, guess_inputs(graph, kFirstGuess)),
        second_(graph, other_guess(graph)) {}

  std::optional<DeclaredShape> declared_shape(ValueId id) const {
    const std::optional<DeclaredShape>& declared = graph_.value(id).declared;
    if (!first_[id]) {
      return declared;
    }
    const Shape& shape = first_[id].shape;
    const bool keeps_symbols = declared && declared->size() == shape.size();
    DeclaredShape found = keeps_symbols ? *declared : DeclaredShape(shape.size());
    for (size_t axis = 0; axis < shape.size() && second_[id].rank() == shape.size(); ++axis) {
      if (second_[id].shape[axis] == shape[axis]) {
        found[axis] = {shape[axis]};
      }
    }
    return found;
  }

 private:
  const Graph& graph_;
  ShapeWalk first_;
  ShapeWalk second_;
};

/// The graph with its outputs' declared shapes inferred from its inputs.
Graph with_declared_outputs(const Graph& graph) {
  const ShapeFinder finder(graph);
  Rewrite rewrite(graph);
  for (const ValueId output : graph.outputs()) {
    if (graph.producer(output) != kNone) {
      rewrite.set_declared(output, finder.declared_shape(output));
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace

Graph cut_at(const Graph& graph, const std::vector<std::string>& names) {
  ValueIds inputs = graph.inputs();
  std::set<ValueId> cut;
  for (const std::string& name : names) {
    const ValueId id = graph.require_value(name);
    if (graph.constant(id) || graph.value(id).dtype == DType::Undefined) {
      fail(ErrorKind::Usage, "'{}' cannot become an input: {}", name,
           graph.constant(id) ? "it is a constant"
                              : "its type is not known, as it follows an unsupported operator");
    }
    if (graph.producer(id) != kNone && cut.insert(id).second) {
      inputs.push_back(id);
    }
  }
  const Graph part = without_unused_inputs(extract(graph, inputs, graph.outputs()));
  const ShapeFinder finder(graph);
  Rewrite rewrite(part);
  for (const ValueId id : cut) {
    if (std::count(part.inputs().begin(), part.inputs().end(), id) == 0) {
      fail(ErrorKind::Usage, "no output depends on '{}', unless through another tensor of the cut",
           graph.value(id).name);
    }
    rewrite.set_declared(id, finder.declared_shape(id));
  }
  return with_declared_outputs(std::move(rewrite).finish());
}

Graph add_outputs(const Graph& graph, const std::vector<std::string>& names) {
  ValueIds added;
  for (const std::string& name : names) {
    added.push_back(graph.require_value(name));
  }
  return with_declared_outputs(with_more_outputs(graph, added));
}

Graph fix_input_shapes(const Graph& graph, const std::vector<std::string>& shapes) {
  const std::vector<InputSpec> specs = input_specs(graph, shapes);
  Rewrite rewrite(graph);
  for (size_t i = 0; i < specs.size(); ++i) {
    rewrite.set_declared(graph.inputs()[i], specs[i].shape);
  }
  const Graph fixed = std::move(rewrite).finish();
  const ShapeWalk walk(fixed, guess_inputs(fixed, kFirstGuess));
  if (walk.failure() && std::all_of(specs.begin(), specs.end(),
                                    [](const InputSpec& spec) { return is_fixed(spec.shape); })) {
    fail(ErrorKind::BadShape, "{}: {}", describe(fixed.node(walk.failure()->node)),
         walk.failure()->message);
  }
  return with_declared_outputs(fixed);
}

Graph fold_with_shapes(const Graph& graph) {
  if (!std::all_of(graph.inputs().begin(), graph.inputs().end(),
                   [&](ValueId id) { return is_fixed(graph.value(id).declared); })) {
    return simplify(graph);
  }
  const ShapeWalk walk(graph, guess_inputs(graph, kFirstGuess));
  // A shape that rests on a declaration may be wrong, so it is never written into the graph.
  std::vector<bool> is_certain(graph.nodes().size());
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const Node& node = graph.node(id);
    is_certain[id] = walk.outcome(id).basis == ShapeWalk::Basis::Computed &&
                     std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId input) {
                       return input == kNone || graph.producer(input) == kNone ||
                              is_certain[graph.producer(input)];
                     });
    if (node.op->traits().role != Role::ReadsShape || !is_certain[id]) {
      continue;
    }
    if (const Tensor& result = walk[node.outputs.front()].value) {
      rewrite.set_constant(node.outputs.front(), result);
      rewrite.remove(id);
    }
  }
  return simplify(std::move(rewrite).finish());
}

}  // namespace plumb
