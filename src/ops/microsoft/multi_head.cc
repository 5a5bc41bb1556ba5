#include <limits>

#include "ops/microsoft/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/registry.h"
#include "ops/sequence/attention_terms.h"
#include "support/error.h"

namespace plumb {
namespace {

/// Which keys a padding mask keeps, shaped to broadcast to the scores.
Term kept_keys(Trace& trace, Term mask, int64_t batch, int64_t queries, int64_t keys) {
  const Shape& shape = trace.shape(mask);
  const Term values = trace.cast(mask, DType::Int64);
  if (shape == Shape{batch, keys} || shape == Shape{batch, queries, keys}) {
    const Term rows = trace.reshape(values, {batch, 1, shape.size() == 3 ? queries : 1, keys});
    return trace.apply("Greater", {rows, trace.scalar(0, rows)});
  }
  if (shape != Shape{batch} && shape != Shape{2 * batch}) {
    fail(ErrorKind::BadShape, "the mask has shape {}, but must be {}, {}, {} or {}",
         to_string(shape), batch, 2 * batch, to_string(Shape{batch, keys}),
         to_string(Shape{batch, queries, keys}));
  }
  // Where each sequence ends, and then perhaps where each begins.
  const auto bound = [&](int64_t index) {
    return trace.reshape(nn::part(trace, values, 0, index, batch), {batch, 1, 1, 1});
  };
  const Term places = nn::positions(trace, keys);
  const Term is_before_end = trace.apply("Less", {places, bound(0)});
  if (shape[0] == batch) {
    return is_before_end;
  }
  return trace.apply("And", {is_before_end, trace.apply("GreaterOrEqual", {places, bound(1)})});
}

/// What Attention and MultiHeadAttention share.
class PaddedAttention : public CompositeOp {
 public:
  explicit PaddedAttention(OpReader& reader)
      : CompositeOp(reader.spec()),
        heads_(nn::read_size(reader, "num_heads")),
        scale_(reader.get("scale", 0.0F)),
        penalty_(reader.get("mask_filter_value", -10000.0F)),
        is_causal_(reader.flag("unidirectional")) {}

 protected:
  /// Query, key and value are by heads, and the last two hold their past.
  struct Arguments {
    Term query;
    Term key;
    Term value;
    Term past_key;
    Term mask;
    Term bias;
  };

  Term by_heads(Trace& trace, std::string_view what, Term x) const {
    return nn::split_heads(trace, what, x, heads_);
  }

  /// The flat result.
  Term attend(Trace& trace, const Arguments& arguments) const {
    const Shape& query = trace.shape(arguments.query);
    const int64_t keys = trace.shape(arguments.key)[2];
    nn::AttentionInputs inputs{.query = arguments.query,
                               .key = arguments.key,
                               .value = arguments.value,
                               .biases = {arguments.bias}};
    if (scale_ != 0) {
      inputs.scale = scale_;
    }
    if (arguments.mask) {
      const Term kept = kept_keys(trace, arguments.mask, query[0], query[2], keys);
      inputs.biases.push_back(nn::mask_bias(trace, kept, penalty_, inputs.query));
    }
    if (is_causal_ && query[2] > 1) {
      const int64_t past = arguments.past_key ? trace.shape(arguments.past_key)[2] : 0;
      inputs.biases.push_back(nn::mask_bias(trace, nn::causal_mask(trace, query[2], keys, past),
                                            -std::numeric_limits<double>::infinity(),
                                            inputs.query));
    }
    return nn::merge_heads(trace, nn::attend(trace, inputs).output);
  }

 private:
  int64_t heads_;
  float scale_;
  float penalty_;
  bool is_causal_;
};

/// Self-attention that includes the projection to query, key and value.
class ProjectingAttention final : public PaddedAttention {
 public:
  explicit ProjectingAttention(OpReader& reader)
      : PaddedAttention(reader), widths_(nn::read_sizes(reader, "qkv_hidden_sizes")) {
    nn::refuse_option(reader, "do_rotary");
    nn::refuse_option(reader, "past_present_share_buffer");
    reader.ignore("rotary_embedding_dim");
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::refuse_input(inputs, kPastLength, "past_sequence_length");
    nn::require_integers(inputs, {kMask});
    return {nn::shared_float_type(inputs, {kX, kWeights, kBias, kPast, kScoreBias}), inputs[kX]};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    nn::require_rank("the input", trace.shape(inputs[kX]), 3);
    nn::require_rank("the weights", trace.shape(inputs[kWeights]), 2);
    const Term all = nn::affine(trace, inputs[kX], inputs[kWeights], inputs[kBias]);
    const Shape bounds = column_bounds(trace.shape(all)[2]);
    const auto projection = [&](std::string_view what, size_t index) {
      return by_heads(trace, what, trace.slice(all, 2, bounds[index], bounds[index + 1]));
    };
    const Term past_key = half_of_past(trace, inputs[kPast], 0);
    const Term past_value = half_of_past(trace, inputs[kPast], 1);
    const Term key = nn::after_past(trace, "the past keys", past_key, projection("the key", 1));
    const Term value =
        nn::after_past(trace, "the past values", past_value, projection("the value", 2));
    const Term y = attend(trace, {projection("the query", 0), key, value, past_key, inputs[kMask],
                                  inputs[kScoreBias]});
    if (output_count() == 1) {
      return {y};
    }
    return {y, trace.reshape(nn::concat(trace, {key, value}, 0),
                             nn::concatenated({2}, trace.shape(key)))};
  }

 private:
  enum Input : size_t { kX, kWeights, kBias, kMask, kPast, kScoreBias, kPastLength };

  Shape column_bounds(int64_t columns) const {
    const Shape widths =
        widths_.empty() ? Shape(3, nn::split_evenly(columns, "columns of the weights", 3, "parts"))
                        : widths_;
    if (widths.size() != 3 || widths[0] + widths[1] + widths[2] != columns) {
      fail(ErrorKind::BadShape,
           "'qkv_hidden_sizes' must be three sizes that add up to the weights' {} columns",
           columns);
    }
    return {0, widths[0], widths[0] + widths[1], columns};
  }

  static Term half_of_past(Trace& trace, Term past, int64_t index) {
    if (!past) {
      return {};
    }
    nn::require_rank("the past", trace.shape(past), 5);
    const Shape half = nn::axes_from(trace.shape(past), 1);
    nn::require_shape("the past", trace.shape(past), nn::concatenated({2}, half));
    return trace.reshape(nn::part(trace, past, 0, index), half);
  }

  std::vector<int64_t> widths_;
};

class MultiHeadAttention final : public PaddedAttention {
 public:
  using PaddedAttention::PaddedAttention;

  std::vector<DType> output_types(InputTypes inputs) const override {
    if (inputs[kKey] == DType::Undefined || inputs[kValue] == DType::Undefined) {
      fail(ErrorKind::Unsupported,
           "a key or value that is packed into another input is not supported; export the model "
           "for the CPU");
    }
    nn::refuse_input(inputs, kPastLength, "past_sequence_length");
    nn::refuse_input(inputs, kIndirection, "cache_indirection");
    nn::require_integers(inputs, {kMask});
    const DType type = nn::shared_float_type(
        inputs, {kQuery, kKey, kValue, kBias, kScoreBias, kPastKey, kPastValue});
    return {type, type, type, type};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    nn::require_rank("the query", trace.shape(inputs[kQuery]), 3);
    const int64_t width = trace.shape(inputs[kQuery])[2];
    const auto prepared = [&](std::string_view what, Input input, int64_t end) {
      // Cross-attention may be handed the key and value of an earlier step, bias and all.
      if (trace[inputs[input]].rank() == 4) {
        return inputs[input];
      }
      const auto begin = static_cast<int64_t>(input) * width;
      const Term bias = inputs[kBias] ? trace.slice(inputs[kBias], 0, begin, end) : Term{};
      return by_heads(trace, what, nn::plus_bias(trace, inputs[input], bias));
    };
    const Term query = prepared("the query", kQuery, width);
    const Term key = nn::after_past(trace, "the past keys", inputs[kPastKey],
                                    prepared("the key", kKey, 2 * width));
    const Term value = nn::after_past(trace, "the past values", inputs[kPastValue],
                                      prepared("the value", kValue, kMaxElements));
    return {attend(trace, {query, key, value, inputs[kPastKey], inputs[kMask], inputs[kScoreBias]}),
            key, value};
  }

 private:
  enum Input : size_t {
    kQuery,
    kKey,
    kValue,
    kBias,
    kMask,
    kScoreBias,
    kPastKey,
    kPastValue,
    kPastLength,
    kIndirection,
  };
};

/// Unlike ONNX's, it takes the positions second, and they may be a single offset.
class OffsetRotaryEmbedding final : public CompositeOp {
 public:
  explicit OffsetRotaryEmbedding(OpReader& reader)
      : CompositeOp(reader.spec()),
        heads_(nn::read_size(reader, "num_heads", 0, 0)),
        rotated_size_(nn::read_size(reader, "rotary_embedding_dim", 0, 0)),
        interleaved_(reader.get<int64_t>("interleaved", 0)) {
    nn::refuse_option(reader, "is_packed_batching");
    reader.ignore("scale");  // as ONNX Runtime does
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::require_integers(inputs, {1});
    return {nn::shared_float_type(inputs, {0, 2, 3})};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Shape& shape = trace.shape(inputs[0]);
    const Shape& table = trace.shape(inputs[2]);
    nn::require_least_rank("the input", shape, 3);
    nn::require_rank("the table of cosines", table, 2);
    Term ids = trace.cast(inputs[1], DType::Int64);
    if (trace[ids].rank() < 2 && element_count(trace.shape(ids)) == 1) {
      const int64_t steps = shape[shape.size() - 2];
      ids = trace.reshape(nn::plus(trace, nn::positions(trace, steps), ids), {1, steps});
    }
    const int64_t rotated = rotated_size_ > 0 ? rotated_size_ : 2 * table[1];
    const int64_t heads = heads_ > 0 ? heads_ : shape.back() / std::max<int64_t>(2 * table[1], 1);
    const auto used = [&](Term angles) { return trace.slice(angles, -1, 0, rotated / 2); };
    return {trace.apply("RotaryEmbedding", {inputs[0], used(inputs[2]), used(inputs[3]), ids},
                        {{"num_heads", heads},
                         {"rotary_embedding_dim", rotated_size_},
                         {"interleaved", interleaved_}})};
  }

 private:
  int64_t heads_;
  int64_t rotated_size_;
  int64_t interleaved_;
};

}  // namespace

void add_multi_head_ops(OpList& list) {
  list.add<ProjectingAttention>("Attention", {2, 7, 2}, kMicrosoftDomain);
  list.add<MultiHeadAttention>("MultiHeadAttention", {1, 10, 4}, kMicrosoftDomain);
  list.add<OffsetRotaryEmbedding>("RotaryEmbedding", {4, 4}, kMicrosoftDomain);
}

}  // namespace plumb
