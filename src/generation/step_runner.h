#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/engine.h"
#include "generation/kv_cache.h"
#include "generation/prelude.h"

namespace plumb {

/// A decoder's graph, cut down to what a step of a generation needs: the last token's logits, and
/// the present tensors that are fed back.
struct StepGraph {
  /// Every tensor of the cache is fed back, so each step has shapes of its own.
  static StepGraph as_exported(const Graph& graph, const DecoderBindings& decoder, StepKind kind);

  /// With the keys and values kept in `cache`, and no shape that depends on their length. Nothing
  /// if the attention is not recognized. The cache and the pool must outlive the graph.
  static std::optional<StepGraph> with_cache(const LengthProbe& probe,
                                             const DecoderBindings& decoder, StepKind kind,
                                             KvCache& cache, ThreadPool& pool);

  Graph graph;
  std::optional<Prelude> prelude;

  /// For each input, its place among the decoder's inputs followed by the prelude's results.
  std::vector<size_t> sources;

  /// For each output after the logits, the decoder's input that it becomes.
  std::vector<size_t> feedback;

  /// The factors and types that keys and values take on before they are stored.
  std::vector<double> conversions;
};

class StepRunner {
 public:
  /// The pool must outlive it.
  StepRunner(StepGraph step, const EngineOptions& options, ThreadPool& pool);

  /// Gives the last logits as float32, batch x vocabulary. The past tensors that it feeds back are
  /// taken from `state` and replaced there, by their places among the decoder's inputs.
  Tensor run(Tensors inputs, StepLengths lengths, Tensors& state);

  /// Times each of the engine's steps, and leaves the state as it is.
  std::vector<StepProfile> profile(Tensors inputs, StepLengths lengths, const Tensors& state);

 private:
  Tensors own_inputs(Tensors inputs, StepLengths lengths, const Tensors& state) const;

  StepGraph step_;
  Engine engine_;
  Context context_;
};

}  // namespace plumb
