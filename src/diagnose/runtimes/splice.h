#pragma once

#include <set>

#include "graph/rewrite.h"
#include "ops/shape_walk.h"

namespace plumb {

/// Builds the nodes that take the place of others. They are spelled for one opset, `kOpset`, and
/// `raise_opset` respells them for the graph's.
class Splice {
 public:
  static constexpr int kOpset = 11;

  /// The shapes of one sample, and those for other sizes of whatever the inputs leave open.
  struct Shapes {
    const ShapeWalk& sample;
    const ShapeWalk& other;
  };

  /// `replaced` holds the nodes that other splices of the same rewrite have taken.
  Splice(const Graph& graph, Rewrite& rewrite, std::set<NodeId>& replaced, Shapes shapes, NodeId id)
      : graph_(graph), rewrite_(rewrite), replaced_(replaced), shapes_(shapes), id_(id) {}

  const Graph& graph() const { return graph_; }
  NodeId id() const { return id_; }
  const Node& node() const { return graph_.node(id_); }

  /// Empty where it is not known.
  const Shape& shape_of(ValueId id) const { return shapes_.sample[id].shape; }
  /// The elements of a constant, or of a small tensor that follows from shapes. Otherwise absent.
  const Tensor& known_value(ValueId id) const { return shapes_.sample[id].value; }
  /// Whether its height and width are the same for any inputs, so that a rewrite may rely on them.
  bool has_fixed_map(ValueId id) const;

  template <typename T>
  T attribute(std::string_view name, T fallback) const {
    const AttributeValue* value = node().op->spec().attributes.find(name);
    return value == nullptr ? fallback : std::get<T>(*value);
  }

  ValueId constant(const Tensor& value);
  /// In the type of the node's first input.
  ValueId number(double value);
  ValueId apply(std::string_view type, std::vector<ValueId> inputs, Attributes attributes = {});
  /// The node itself, under its own name, with other inputs and these attributes changed.
  ValueId repeat(std::vector<ValueId> inputs, const Attributes& changes = {},
                 const std::vector<std::string_view>& dropped = {});

  /// Makes the last new node write the node's result, and puts them all in its place. False, if
  /// that is taken.
  bool finish() { return finish({id_}); }
  /// The same in place of several nodes, whose result is the last one's.
  bool finish(const std::vector<NodeId>& old);

 private:
  ValueId add(std::string name, const OpSpec& spec, std::vector<ValueId> inputs);

  const Graph& graph_;
  Rewrite& rewrite_;
  std::set<NodeId>& replaced_;
  Shapes shapes_;
  NodeId id_;
  std::vector<Node> nodes_;
};

}  // namespace plumb
