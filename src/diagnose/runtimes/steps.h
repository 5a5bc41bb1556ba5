#pragma once

// Where a graph can be cut, or given extra outputs, without changing how a runtime compiles it.

#include <set>
#include <vector>

#include "formats/source_file.h"
#include "graph/graph.h"

namespace plumb {

/// Some of a graph's steps, each known by its last node.
using Piece = std::set<NodeId>;

/// A step is a node after which the graph can be cut, together with the preceding nodes after which
/// it cannot: arithmetic on constants and shapes, and the inside of a Q/DQ group or of a deliberate
/// rounding. A cut there would make static shapes dynamic, turn integer layers into float ones, or
/// keep a Cast that the runtime otherwise drops.
class Steps {
 public:
  /// `graph` must outlive this, and have no dead nodes. With a `source`, it is cut only at that
  /// file's own tensors.
  explicit Steps(const Graph& graph, const SourceFile* source = nullptr);

  const Piece& all() const { return all_; }

  /// The nodes of the piece that handle data.
  std::vector<NodeId> nodes_of(const Piece& piece) const;
  /// What it reads from outside.
  std::vector<ValueId> inputs_of(const Piece& piece) const;
  /// What the rest of the graph, or the user, reads from it.
  std::vector<ValueId> outputs_of(const Piece& piece) const;
  /// Every tensor in it that can be made an output.
  std::vector<ValueId> results_of(const Piece& piece) const;

  /// The steps of `within` that `step` reads from directly.
  Piece producers_of(NodeId step, const Piece& within) const;
  /// `step` and all of `within` that it depends on, nearest first.
  std::vector<NodeId> ancestors_of(NodeId step, const Piece& within) const;

 private:
  void gather(NodeId step, const std::vector<bool>& is_data);

  const Graph& graph_;
  Piece all_;
  std::vector<std::vector<NodeId>> nodes_;    // by step
  std::vector<std::set<ValueId>> reads_;      // by step
  std::vector<std::vector<NodeId>> readers_;  // by value
};

}  // namespace plumb
