#pragma once

#include <memory>

#include "candidates/workspace.h"

namespace plumb {

/// Runs one variant of a model after another on a few samples. Each run saves the tensors that
/// cross some cuts of the graph, and the next starts at the last cut before the first node that has
/// changed. The outputs are bit-identical to those of a whole run. No run starts after control
/// flow, whose bodies are not compared, or after a quantized tensor.
class Reruns {
 public:
  static constexpr size_t kMostSavedBytes = size_t{256} << 20U;

  /// The workspace must outlive it.
  explicit Reruns(Workspace& workspace);
  Reruns(Reruns&& other) noexcept;
  Reruns& operator=(Reruns&& other) noexcept;
  ~Reruns();

  void set_variant(Graph graph);

  /// The variant's outputs. `id` names the sample.
  Tensors run(size_t id, const Sample& sample);

  /// Lets go of the variant and its weights, but not of what its runs have saved.
  void drop_variant();

  /// How many nodes the last run skipped.
  size_t nodes_skipped() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace plumb
