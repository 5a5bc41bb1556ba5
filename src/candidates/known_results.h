#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "support/cached.h"

namespace plumb {

/// Some values of a float32 graph on the samples that calibrated it, so that comparing with that
/// graph need not run it on them again. Graphs and samples are recognized by their contents.
class KnownResults {
 public:
  KnownResults(const Graph& graph, const ValueIds& values);

  /// Keeps a copy of the values, which come first among `results`, within a bound on the memory.
  void add(const Tensors& inputs, std::span<const Tensor> results);

  bool are_of(const Graph& graph, const ValueIds& values) const;

  /// Null if those inputs were not run, or their results not kept.
  std::shared_ptr<const Tensors> find(const Tensors& inputs) const;

 private:
  uint64_t graph_;
  std::vector<std::string> names_;
  std::map<uint64_t, Cached<const Tensors>> by_inputs_;
  size_t bytes_ = 0;
};

}  // namespace plumb
