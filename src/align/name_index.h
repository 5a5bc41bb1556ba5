#pragma once

#include <map>
#include <string>

#include "graph/graph.h"

namespace plumb {

/// Finds the tensor that a runtime's name stands for.
class NameIndex {
 public:
  explicit NameIndex(const Graph& graph);

  /// By the name of a tensor or a node, as it is or mangled; for the name of a fused layer, such as
  /// "conv1 + relu1", by its last member. kNone if nothing fits, or more than one thing does.
  ValueId find(const std::string& name) const;

 private:
  using Table = std::map<std::string, ValueId>;

  ValueId find_one(const std::string& name) const;

  Table tensors_;
  Table nodes_;
  Table mangled_tensors_;
  Table plain_tensors_;
  Table plain_nodes_;
};

}  // namespace plumb
