#pragma once

// A check of a generation feeds both sides the reference's tokens, so that one token that differs
// does not make all later steps differ too.

#include <functional>
#include <vector>

#include "candidates/decoder_samples.h"
#include "generation/generator.h"

namespace plumb {

/// One step of the generation that follows a prompt. Step 0 reads the prompt.
struct StepId {
  size_t prompt = 0;
  int64_t step = 0;
};

/// Gives the logits of a step, as float32, batch x vocabulary. It is asked for each in order.
using StepLogits = std::function<Tensor(StepId)>;

/// The user's prompts, each continued greedily by the reference. As samples, they run all their
/// tokens at once. Single steps can be added as further samples, so that a search can run those.
class Continuations final : public DecoderSamples {
 public:
  /// The prompts were read for `model`. They and the pool must outlive this.
  Continuations(const OpenedSamples& prompts, const Graph& model, const Engine& reference,
                int64_t steps, ThreadPool& pool, const ProgressCallback& progress);

  size_t prompt_count() const { return prompts_.size(); }
  int64_t steps() const { return steps_; }

  /// The position of the first token that a step reads, and the position after its last.
  std::pair<int64_t, int64_t> tokens_of(StepId id) const;
  std::string origin_of(StepId id) const;

  /// That step's inputs for a graph, with an empty cache.
  Tensors inputs_of(StepId id, const Graph& graph, const DecoderBindings& decoder) const;

  /// Runs the steps through an engine's own cache. The engine must outlive the result.
  StepLogits run_on(const Engine& engine) const;

  /// Adds a sample that runs one step, on the cache that the reference has by then.
  void add_step(StepId id, const Engine& reference);

 private:
  Sample sequence(size_t prompt) const override { return samples_.at(prompt); }

  int64_t steps_;
  std::vector<Sample> samples_;
};

}  // namespace plumb
