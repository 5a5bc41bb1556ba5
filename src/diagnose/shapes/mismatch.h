#pragma once

// Which sizes are at odds where a walk fails, and where each of them came from.

#include <vector>

#include "ops/shape_walk.h"

namespace plumb::shapes {

/// Some axes of a tensor.
struct Place {
  ValueId value = kNone;
  std::vector<size_t> axes;
};

/// One way to read a failure: the node would accept its inputs if this one had other sizes.
struct Mismatch {
  size_t input = 0;
  Shape wanted;

  /// The wrong sizes, from that input back to the tensor in which they first appear.
  std::vector<Place> trail;
};

/// At most one for each input of the node at which `walk` fails.
std::vector<Mismatch> find_mismatches(const ShapeWalk& walk);

/// Whether the node that fails in `failing` passes in `tried` only because one of the sizes at odds
/// has shrunk to a 1, which broadcasts. That proves nothing.
bool passes_by_chance(const ShapeWalk& tried, const ShapeWalk& failing,
                      const std::vector<Mismatch>& mismatches);

/// The sizes at a place.
Shape sizes_at(const ShapeWalk& walk, const Place& place);

/// Whether the node that writes step `step` of a trail changes the sizes, or first gives them.
bool sets_sizes(const ShapeWalk& walk, const std::vector<Place>& trail, size_t step);

/// How many steps of a trail come before it joins that of another input.
size_t own_length(const Mismatch& mismatch, const std::vector<Mismatch>& all);

/// `id` and the nodes on which it depends, nearest first.
std::vector<NodeId> ancestors_of(const Graph& graph, NodeId id);

/// The shortest chain of nodes from `first` to `last`, with both. Empty if there is none.
std::vector<NodeId> path_between(const Graph& graph, NodeId first, NodeId last);

/// The product of the sizes before `axis`.
int64_t count_before(const Shape& shape, size_t axis);

/// The results of `op`, or none if it does not accept those inputs.
std::vector<Operand> results_if_accepted(const OpPtr& op, std::vector<Operand> inputs);

}  // namespace plumb::shapes
