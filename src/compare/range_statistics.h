#pragma once

#include <string>
#include <unordered_map>

#include "candidates/workspace.h"
#include "measure/range.h"
#include "precision/mixed_model.h"

namespace plumb {

struct TensorFacts {
  Range range;
  Range latest;  ///< In the last run.
  Shape shape;   ///< In the last run.
};

/// The ranges of a graph's float tensors, keyed by `identity_of`.
class RangeStatistics final : public Observer {
 public:
  /// Watches only tensors of the narrow types, or else all floats.
  explicit RangeStatistics(bool only_narrow = false) : only_narrow_(only_narrow) {}

  void before_run(const Graph& graph, const Tensors& inputs, ThreadPool& pool) override;
  void after_node(const Graph& graph, const Node& node, std::span<Observed> results) override;

  /// Runs `graph` on the samples, and takes in its inputs and constants as well.
  void run(Workspace& workspace, Graph graph, const SampleIds& samples);

  /// Takes in the ranges of later runs, and leaves `later` empty.
  void take(RangeStatistics& later);

  /// Empty facts for a tensor that was not seen.
  const TensorFacts& operator[](const Value& value) const;

  void scale(const Value& value, float factor) { facts_[identity_of(value)].range.scale(factor); }

 private:
  void add(const Value& value, const Tensor& elements, Shape shape);
  void add_constants(const Graph& graph);

  bool only_narrow_;
  ThreadPool* pool_ = nullptr;  // that of the present run
  std::unordered_map<std::string, TensorFacts> facts_;
};

}  // namespace plumb
