#pragma once

#include <unordered_map>

#include "engine/compiler.h"
#include "engine/executor.h"

namespace plumb {

/// An executor for an engine's graph, and one for each body that has run.
class RunState : public BodyRunner {
 public:
  RunState(const Engine& engine, ThreadPool& pool);

  /// Checks the inputs and begins a run. The caller continues it on the returned executor.
  Executor& start(const Tensors& inputs, Observer* observer, Profiler* profiler = nullptr,
                  Inputs output_buffers = std::span<const Tensor>());

  Tensors run(const Graph& body, const Tensors& inputs) final;

 private:
  const Graph& graph_;
  std::unique_ptr<Stream> stream_;
  Session session_;
  Executor executor_;
  std::unordered_map<const Graph*, Executor> bodies_;
};

}  // namespace plumb
