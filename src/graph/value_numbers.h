#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// Numbers the values of one graph after another. A value keeps the number that it had in the graph
/// before if the same operators make it from the same inputs and constants, and only then.
/// Operators are compared by their specs, so each must spell out there all that it does.
class ValueNumbers {
 public:
  /// The number of each of the graph's values, indexed by ValueId.
  std::vector<size_t> of(const Graph& graph);

 private:
  struct Entry {
    size_t number;
    std::weak_ptr<const void> owner;  // of a constant that is known by its address, while it lives
  };
  using Table = std::unordered_map<std::string, Entry>;

  size_t number_of(std::string description, const std::shared_ptr<const void>& owner = {});
  size_t number_of(const Tensor& constant);
  std::string describe(const OpSpec& spec);

  Table before_;
  Table now_;
  size_t next_ = 0;
};

}  // namespace plumb
