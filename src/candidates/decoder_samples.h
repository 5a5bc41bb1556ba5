#pragma once

#include <vector>

#include "candidates/workspace.h"
#include "data/open_samples.h"
#include "graph/decoder_bindings.h"

namespace plumb {

/// A decoder's samples, followed by steps that are made from them. A prompt alone runs with an
/// empty cache and without padding, and a decoder that is right there may fail at its second token.
class DecoderSamples : public OpenedSamples {
 public:
  /// The prompts were read for `model`. They and the pool must outlive this.
  DecoderSamples(const OpenedSamples& prompts, const Graph& model, ThreadPool& pool,
                 const ProgressCallback& progress);

  /// Adds the first sample's last token, on the cache of those before it. Each of these two adds
  /// nothing unless that sample is a prompt, and the reference has a finite answer.
  void add_last_step(const Engine& reference);

  /// Adds the first sample with its first half as padding, and then the last token of that.
  void add_padded(const Engine& reference);

  size_t size() const override { return prompts_.size() + added_.size(); }
  size_t added() const override { return added_.size(); }
  Sample load(size_t index) const override;
  std::string name(size_t index) const override;
  std::vector<std::string> files() const override { return prompts_.files(); }
  bool is_random() const override { return prompts_.is_random(); }

 protected:
  virtual Sample sequence(size_t prompt) const { return prompts_.load(prompt); }

  /// The step that takes a sequence's tokens from `begin` to `end`, on the reference's cache.
  Tensors on_cache(const Sample& whole, int64_t begin, int64_t end, const Engine& reference) const;

  const OpenedSamples& prompts_;
  Workspace workspace_;  // of the prompts
  DecoderBindings decoder_;
  std::vector<Sample> added_;

 private:
  void add_if_answered(const Engine& reference, const std::function<Sample()>& make);
  Sample last_step_of(Sample whole, const Engine& reference) const;
};

}  // namespace plumb
