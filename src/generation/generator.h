#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/engine.h"
#include "graph/decoder_bindings.h"

namespace plumb {

struct GeneratorOptions {
  /// The most tokens of a prompt in one step, which bounds the memory of a run.
  int64_t chunk = 256;

  /// Keep the keys and values in place. Otherwise the graph runs as it was exported, which is the
  /// judge of the quicker way.
  bool keeps_cache = true;
};

/// Runs a decoder token by token, and keeps its cache between the steps.
class Generator {
 public:
  /// Fails unless the engine's graph is a decoder. The engine and the pool must outlive it.
  Generator(const Engine& engine, ThreadPool& pool, const GeneratorOptions& options = {});
  Generator(const Generator&) = delete;
  Generator& operator=(const Generator&) = delete;
  ~Generator();

  const DecoderBindings& decoder() const { return decoder_; }

  /// Forgets any earlier sequence, and reads a prompt: the decoder's inputs, of which those that it
  /// supplies may be absent. Gives the logits of the next token, in float32, batch x vocabulary.
  /// Fails at once if the model or the memory has no room for `to_follow` further tokens.
  Tensor start(Tensors prompt, int64_t to_follow = 0);

  /// The same for further tokens, batch x count. If that fails, the sequence is as it was.
  Tensor append(const Tensor& tokens);

  /// The inputs that would run all tokens so far in one step. Empty before a start.
  const Tensors& sequence() const { return sequence_; }
  int64_t length() const;

  /// After a start, whether the attention was recognized, so that the cache stays in place.
  bool keeps_cache() const;

  /// After a start, times each of the engine's steps for a token at the end of the sequence.
  std::vector<StepProfile> profile();

 private:
  class Stages;

  Tensor advance(Tensors sequence, int64_t begin, Tensors state);

  const Engine& engine_;
  ThreadPool& pool_;
  GeneratorOptions options_;
  DecoderBindings decoder_;
  std::unique_ptr<Stages> stages_;
  Tensors sequence_;
  Tensors state_;  // the past tensors that are fed back, by their places among the inputs
};

/// What to tell the user of a generator that does not keep its cache in place.
inline constexpr std::string_view kCopiedCacheNote =
    "plumb cannot keep this model's cache in place, so each token copies the cache and is planned "
    "anew; the results are right, but slow";

/// The likeliest token of each row of `logits`, as batch x 1. Fails if a row holds a NaN.
Tensor likeliest_tokens(const Tensor& logits);

struct GreedyOptions {
  int64_t count = 0;
  /// A row ends with one of these, which is then repeated until all rows have ended.
  std::vector<int64_t> stop_tokens;
  /// Called after each step, with the number of tokens so far.
  std::function<void(int64_t done)> on_step;
};

/// The likeliest token at each step after a prompt, as batch x count.
Tensor generate_greedily(Generator& generator, Tensors prompt, const GreedyOptions& options);

}  // namespace plumb
