#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/name_pool.h"

namespace plumb {

/// The one way to edit a graph. A pass reads the old graph, proposes edits by its node and value
/// ids, and `finish` makes the new one, in time linear in its size. Values keep their ids and
/// names, and new nodes inherit the sources of those that they replace.
class Rewrite {
 public:
  /// `graph` must outlive the rewrite.
  explicit Rewrite(const Graph& graph);

  /// The graph as it was before any edit.
  const Graph& graph() const { return graph_; }

  /// A value as edited so far.
  const Value& value(ValueId id) const { return values_[id]; }

  /// A value for a new node to write, named `name` or, if that is taken, nearly so.
  ValueId add_value(const std::string& name, DType dtype);
  ValueId add_constant(const std::string& name, Tensor constant);

  /// A value that holds the same numbers as `original`, in another type.
  ValueId add_copy(ValueId original, DType dtype);

  /// A value that takes over the name of `id`, which gets `suffix` after it. It serves to put a
  /// node before an input, or after an output, that the user knows by that name.
  ValueId take_name(ValueId id, std::string_view suffix, DType dtype);

  /// Gives a value known elements, and their type. A node that wrote it must be removed.
  void set_constant(ValueId id, Tensor constant);
  void set_type(ValueId id, DType dtype);
  void set_declared(ValueId id, std::optional<DeclaredShape> declared);

  /// Puts `nodes` where the last of `old` stood. They write those of its values that are still
  /// read. Each gets the sources of all of `old`; one without a name gets a name after them.
  void replace(const std::vector<NodeId>& old, std::vector<Node> nodes);
  void remove(NodeId id) { replace({id}, {}); }

  /// Adds a node that stands for none of the user's, named after what it writes. `position` may be
  /// one past the last node.
  void insert_before(NodeId position, Node node);

  void set_inputs(std::vector<ValueId> inputs) { inputs_ = std::move(inputs); }
  void set_outputs(std::vector<ValueId> outputs) { outputs_ = std::move(outputs); }
  void set_opset(int opset) { opset_ = opset; }

  /// The new graph, verified, without the nodes and constants on which no output depends.
  Graph finish() &&;

 private:
  struct Slot {
    std::vector<Node> inserted;
    std::optional<std::vector<Node>> replacement;
  };

  std::vector<Node> edited_nodes();
  std::vector<Node> without_dead(std::vector<Node> nodes);

  const Graph& graph_;
  std::vector<Value> values_;
  std::vector<Slot> slots_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  int opset_;
  NamePool value_names_;
  NamePool node_names_;
};

/// The part of `graph` between `inputs` and `outputs`, which become exactly its inputs and outputs.
/// Values keep their ids. A computed value that becomes an input loses its declared shape, which
/// would now be binding. Fails if the outputs need an input of `graph` that is not among `inputs`.
Graph extract(const Graph& graph, const ValueIds& inputs, const ValueIds& outputs);

/// The part of `graph` that computes the named tensors, with them as its outputs. Inputs that
/// they do not need are dropped.
Graph extract_outputs(const Graph& graph, const std::vector<std::string>& names);

/// The graph without the inputs that are neither read nor outputs.
Graph without_unused_inputs(Graph graph);

/// The graph with those of `values` that are not yet outputs added to them. kNone is skipped.
Graph with_more_outputs(Graph graph, const ValueIds& values);

}  // namespace plumb
