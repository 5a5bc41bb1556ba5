#pragma once

// The parts that every spelling of attention is made of. "By heads" is the layout
// batch x heads x sequence x head size, and "flat" is batch x sequence x (heads x head size).

#include <optional>
#include <string_view>

#include "ops/trace.h"

namespace plumb::nn {

/// From flat to by heads. `what` names the tensor in a message.
Term split_heads(Trace& trace, std::string_view what, Term x, int64_t heads);
Term merge_heads(Trace& trace, Term x);

/// `current` after `past`, which may be absent. Both are by heads.
Term after_past(Trace& trace, std::string_view what, Term past, Term current);

/// What to add to scores: zero where `allowed` holds, and `penalty` elsewhere.
Term mask_bias(Trace& trace, Term allowed, double penalty, Term like);

/// 0, 1, ..., count - 1 along the first of `rank` axes.
Term positions(Trace& trace, int64_t count, size_t rank = 1);

/// queries x keys: whether each key lies at or before the query, which follows `past` keys.
Term causal_mask(Trace& trace, int64_t queries, int64_t keys, int64_t past);

/// All by heads. Several heads of the query may share one head of the key and value.
struct AttentionInputs {
  Term query;
  Term key;
  Term value;
  std::optional<double> scale;  ///< By default, one over the root of the head size.
  float softcap = 0;            ///< If positive, tanh keeps the scores within this.
  Terms biases;                 ///< Added to the scores. Some may be absent.
  DType softmax_type = DType::Undefined;
};

struct AttentionStages {
  Term scores;
  Term biased_scores;
  Term weights;
  Term output;  ///< By heads.
};

AttentionStages attend(Trace& trace, const AttentionInputs& inputs);

/// Rotates pairs of the first 2n features of each head of `x`, where n is the last size of `cos`
/// and `sin`. Those broadcast to the other axes of `x`. The members of a pair are neighbours if
/// `interleaved`, and otherwise n apart.
Term rotate(Trace& trace, Term x, Term cos, Term sin, bool interleaved);

/// The rows of a table of sines or cosines at `ids`.
Term look_up_angles(Trace& trace, Term table, Term ids);

}  // namespace plumb::nn
