#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/tensorflow/graph_def.h"

namespace plumb::tensorflow {

/// The most outputs that one node may have.
inline constexpr size_t kMostOutputs = 4096;

/// One output of a node, by their positions.
struct Port {
  size_t node = 0;
  size_t output = 0;
};

/// How the nodes of a GraphDef are connected. Fails if a name is repeated or missing.
class Topology {
 public:
  struct Links {
    std::vector<Port> inputs;
    std::vector<size_t> controls;  ///< Nodes that must run first.
    size_t outputs_read = 0;       ///< One more than the last output that some node reads.
    bool is_awaited = false;       ///< It is some node's control input.
    bool is_predicate = false;     ///< A Switch decides by it.
  };

  /// `graph` must outlive the topology.
  explicit Topology(const GraphDef& graph);

  const Links& links(size_t node) const { return links_[node]; }

  /// The tensor called "node" or "node:1".
  std::optional<Port> find(std::string_view tensor) const;

  /// "node" for a first output, and "node:1" for a second.
  std::string name_of(Port port) const;

  /// The nodes that nothing reads, but for those that only serve training, saving or logging.
  std::vector<size_t> likely_outputs() const;

  /// If this node is the last of those that tf.nn.dropout writes, the tensor that it was given.
  std::optional<Port> dropout_input(size_t node) const;

  /// `wanted` and all that they depend on, in running order. Fails on a cycle that is not a loop's.
  std::vector<size_t> running_order(const std::vector<size_t>& wanted) const;

 private:
  void link(size_t node);
  bool is_random(size_t node, int depth) const;
  void mark_predicate(size_t node);
  std::vector<size_t> dependencies_of(size_t node) const;

  const std::vector<NodeDef>& nodes_;
  std::unordered_map<std::string_view, size_t> positions_;
  std::vector<Links> links_;
};

}  // namespace plumb::tensorflow
