#pragma once

// Running a decoder as it was exported would copy its cache and make a new plan for every token. So
// a generator rewrites the graph until one plan serves every length:
//
// 1. A merged model's branches are inlined, and GroupQueryAttention is spelled out (plain_forms.h).
// 2. The graph's shapes at a few lengths show which values grow (length_probe.h).
// 3. The elements of each tensor of the cache are followed through whatever moves them, and must
//    reach a product in the order that attention needs (attention_sites.h). So no exporter's
//    spelling is listed.
// 4. Each attention becomes one DynamicOp, which keeps its keys and values in pages of float32
//    (cached_attention.h). Plans end before it, so none of them sees the length.
// 5. Masks and arithmetic on lengths are cut out, and interpreted before each step (prelude.h).
//
// If the attention is not recognized, or shapes depend on data as in a mixture of experts, the
// graph runs as it was exported.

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
