#pragma once

// The inputs that a decoder needs beside its tokens. A *sequence* is a full set of inputs whose
// cache is empty, so that it covers every token so far.

#include "graph/decoder_bindings.h"

namespace plumb {

/// Supplies the inputs that are absent: empty caches, a mask of ones, and positions that count the
/// tokens which the mask keeps.
Tensors complete_inputs(const DecoderBindings& decoder, Tensors inputs);

/// Fails unless the inputs are a sequence that can be continued, and so is padded only on the left.
void require_prompt(const DecoderBindings& decoder, const Tensors& inputs);

inline int64_t batch_of(const DecoderBindings& decoder, const Tensors& inputs) {
  return inputs[decoder.tokens].shape().front();
}

inline int64_t length_of(const DecoderBindings& decoder, const Tensors& inputs) {
  return inputs[decoder.tokens].shape().back();
}

/// The prompt with the first half of its tokens as padding. The decoder must have a mask.
Tensors with_left_padding(const DecoderBindings& decoder, Tensors prompt);

/// The sequence followed by `tokens`, which has a row for each of its batch.
Tensors continued(const DecoderBindings& decoder, Tensors sequence, const Tensor& tokens);

/// The inputs of the step that takes a sequence's tokens from `begin` to `end`. Its cache is still
/// the sequence's, for the caller to replace.
Tensors step_of(const DecoderBindings& decoder, Tensors sequence, int64_t begin, int64_t end);

}  // namespace plumb
