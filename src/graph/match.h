#pragma once

#include "graph/graph.h"

namespace plumb {

/// A node, or no match. Every step from no match gives no match, so a pattern is one chain that is
/// tested once, at its end:
///
///   if (const NodeMatch add = NodeMatch::sole_consumer(graph, product).is("Add")) { ... }
class NodeMatch {
 public:
  /// `id` may be kNone. `graph` must outlive the match.
  NodeMatch(const Graph& graph, NodeId id) : graph_(&graph), id_(id) {}

  /// The node that writes `value`. In these three, `value` may be kNone.
  static NodeMatch producer(const Graph& graph, ValueId value) {
    return {graph, value == kNone ? kNone : graph.producer(value)};
  }
  /// The node that alone reads `value`, which is no output.
  static NodeMatch sole_consumer(const Graph& graph, ValueId value) {
    return {graph, value == kNone ? kNone : graph.sole_consumer(value)};
  }
  /// The node that writes `value`, if the value has a sole consumer, which may absorb that node.
  static NodeMatch fusable_producer(const Graph& graph, ValueId value) {
    return producer(graph, sole_consumer(graph, value) ? value : kNone);
  }

  /// The node that writes one of this node's inputs.
  NodeMatch input_producer(size_t position) const { return producer(*graph_, input(position)); }

  /// This match, if `fits(node)`.
  template <typename Predicate>
  NodeMatch where(const Predicate& fits) const {
    return {*graph_, id_ != kNone && fits(**this) ? id_ : kNone};
  }
  NodeMatch is(std::string_view type) const { return is_any({type}); }
  NodeMatch is_any(std::initializer_list<std::string_view> types) const {
    return where([&](const Node& node) { return node.op->is_any(types); });
  }
  /// This match, if its operator has that trait, as in `has(&Traits::quantizes)`.
  NodeMatch has(bool Traits::*trait) const {
    return where([&](const Node& node) { return node.op->traits().*trait; });
  }

  /// These give kNone, or an absent tensor, where there is no match or no such input.
  NodeId id() const { return id_; }
  ValueId input(size_t position) const { return id_ == kNone ? kNone : (*this)->input(position); }
  const Tensor& constant(size_t position) const { return graph_->constant(input(position)); }

  explicit operator bool() const { return id_ != kNone; }
  const Node& operator*() const { return graph_->node(id_); }
  const Node* operator->() const { return &**this; }

 private:
  const Graph* graph_;
  NodeId id_;
};

}  // namespace plumb
