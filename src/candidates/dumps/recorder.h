#pragma once

#include <map>

#include "data/npz.h"
#include "engine/observer.h"

namespace plumb {

/// Keeps the inputs of a run and each tensor that it computes from them, under the user's names.
/// Narrow floats are kept in float32, and quantized tensors as the real values that they stand for.
class TraceRecorder final : public Observer {
 public:
  /// The graph is the engine's own, and must outlive the recorder.
  explicit TraceRecorder(const Graph& graph);

  void before_run(const Graph& graph, const Tensors& inputs, ThreadPool& pool) override;
  void after_node(const Graph& graph, const Node& node, std::span<Observed> results) override;

  /// The last run's, in running order.
  const NamedTensors& tensors() const { return tensors_; }

 private:
  void keep(ValueId id, const Tensor& tensor);
  void keep_dequantized(ValueId id, const Tensor& levels);

  const Graph& graph_;
  std::vector<bool> is_data_;
  NamedTensors tensors_;
  std::map<std::string, size_t> positions_;
};

}  // namespace plumb
