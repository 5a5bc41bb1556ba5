#include "ops/sequence/attention_terms.h"

#include <cmath>

#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "support/error.h"

namespace plumb::nn {
namespace {

void check_attention_shapes(const Shape& query, const Shape& key, const Shape& value) {
  require_rank("the query", query, 4);
  require_rank("the key", key, 4);
  require_rank("the value", value, 4);
  if (key[0] != query[0] || key[3] != query[3]) {
    fail(ErrorKind::BadShape,
         "by heads, the query is {} and the key {}; their batch and head sizes must agree",
         to_string(query), to_string(key));
  }
  if (axes_before(key, 3) != axes_before(value, 3)) {
    fail(ErrorKind::BadShape,
         "by heads, the key is {} and the value {}; only their head sizes may differ",
         to_string(key), to_string(value));
  }
}

}  // namespace

Term split_heads(Trace& trace, std::string_view what, Term x, int64_t heads) {
  const Shape& shape = trace.shape(x);
  require_rank(what, shape, 3);
  const int64_t size = split_evenly(shape[2], fmt::format("features of {}", what), heads, "heads");
  return trace.transpose(trace.reshape(x, {shape[0], shape[1], heads, size}), {0, 2, 1, 3});
}

Term merge_heads(Trace& trace, Term x) {
  const Shape& shape = trace.shape(x);
  return trace.reshape(trace.transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

Term after_past(Trace& trace, std::string_view what, Term past, Term current) {
  if (!past) {
    return current;
  }
  require_rank(what, trace.shape(past), 4);
  Shape expected = trace.shape(current);
  expected[2] = trace.shape(past)[2];
  require_shape(what, trace.shape(past), expected);
  return concat(trace, {past, current}, 2);
}

Term mask_bias(Trace& trace, Term allowed, double penalty, Term like) {
  return trace.apply("Where", {allowed, trace.scalar(0, like), trace.scalar(penalty, like)});
}

Term positions(Trace& trace, int64_t count, size_t rank) {
  Shape shape(rank, 1);
  shape[0] = count;
  const Term numbers =
      trace.apply("Range", {trace.integers({0}), trace.integers({count}), trace.integers({1})});
  return trace.reshape(numbers, shape);
}

Term causal_mask(Trace& trace, int64_t queries, int64_t keys, int64_t past) {
  const Term last_visible = plus(trace, positions(trace, queries, 2), trace.integers({past}));
  return trace.apply("LessOrEqual", {positions(trace, keys), last_visible});
}

AttentionStages attend(Trace& trace, const AttentionInputs& inputs) {
  const Shape& query = trace.shape(inputs.query);
  const Shape& key = trace.shape(inputs.key);
  check_attention_shapes(query, key, trace.shape(inputs.value));
  // The heads that share a key are stacked as more rows, so that no key or value is copied.
  const int64_t rows = query[2] * split_evenly(query[1], "query heads", key[1], "key heads");
  const Shape score_shape = {query[0], query[1], query[2], key[2]};
  const double scale = inputs.scale.value_or(1 / std::sqrt(static_cast<double>(query[3])));
  const Term stacked =
      trace.reshape(scaled(trace, inputs.query, scale), {query[0], key[1], rows, query[3]});

  AttentionStages stages;
  stages.scores = trace.reshape(
      trace.apply("MatMul", {stacked, transposed_matrices(trace, inputs.key)}), score_shape);
  if (inputs.softcap > 0) {
    const Term squashed = trace.apply("Tanh", {scaled(trace, stages.scores, 1.0 / inputs.softcap)});
    stages.scores = scaled(trace, squashed, inputs.softcap);
  }
  stages.biased_scores = stages.scores;
  for (const Term bias : inputs.biases) {
    require_broadcast("the mask or bias", trace.shape(bias), score_shape);
    stages.biased_scores = plus(trace, stages.biased_scores, bias);
  }
  const Term logits = inputs.softmax_type == DType::Undefined
                          ? stages.biased_scores
                          : trace.cast(stages.biased_scores, inputs.softmax_type);
  stages.weights = trace.cast(trace.apply("Softmax", {logits}), trace.dtype(inputs.value));
  const Term mixed = trace.apply(
      "MatMul", {trace.reshape(stages.weights, {query[0], key[1], rows, key[2]}), inputs.value});
  stages.output = trace.reshape(mixed, {query[0], query[1], query[2], trace.shape(mixed)[3]});
  return stages;
}

Term rotate(Trace& trace, Term x, Term cos, Term sin, bool interleaved) {
  const Shape& shape = trace.shape(x);
  require_shape("the sines", trace.shape(sin), trace.shape(cos));
  const int64_t pairs = trace.shape(cos).back();
  if (2 * pairs > shape.back()) {
    fail(ErrorKind::BadShape, "there are angles for {} features, but a head has only {}", 2 * pairs,
         shape.back());
  }
  const Shape outer = axes_before(shape, shape.size() - 1);
  const Shape half = concatenated(outer, {pairs});
  require_broadcast("the angles", trace.shape(cos), half);

  const Shape member = concatenated(outer, interleaved ? Shape{pairs, 1} : Shape{1, pairs});
  const Shape paired = concatenated(outer, interleaved ? Shape{pairs, 2} : Shape{2, pairs});
  const int64_t pair_axis = interleaved ? -1 : -2;
  const Term both = trace.reshape(part(trace, x, -1, 0, 2 * pairs), paired);
  const Term a = trace.reshape(part(trace, both, pair_axis, 0), half);
  const Term b = trace.reshape(part(trace, both, pair_axis, 1), half);
  const Term real =
      trace.apply("Sub", {trace.apply("Mul", {a, cos}), trace.apply("Mul", {b, sin})});
  const Term imaginary =
      trace.apply("Add", {trace.apply("Mul", {a, sin}), trace.apply("Mul", {b, cos})});
  const Term rotated = trace.reshape(
      concat(trace, {trace.reshape(real, member), trace.reshape(imaginary, member)}, pair_axis),
      concatenated(outer, {2 * pairs}));
  if (2 * pairs == shape.back()) {
    return rotated;
  }
  return concat(trace, {rotated, trace.slice(x, -1, 2 * pairs, shape.back())}, -1);
}

Term look_up_angles(Trace& trace, Term table, Term ids) {
  require_rank("the table of sines or cosines", trace.shape(table), 2);
  const int64_t last = trace.shape(table)[0] - 1;
  return trace.apply("Gather", {table, checked_integers(trace, "a position", ids, 0, last)});
}

}  // namespace plumb::nn
