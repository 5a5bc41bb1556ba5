#include <limits>

#include "ops/microsoft/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/quantized/integer_layers.h"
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

/// What Attention, QAttention and MultiHeadAttention share.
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
class SelfAttention : public PaddedAttention {
 public:
  explicit SelfAttention(OpReader& reader)
      : PaddedAttention(reader), widths_(nn::read_sizes(reader, "qkv_hidden_sizes")) {
    nn::refuse_option(reader, "do_rotary");
    nn::refuse_option(reader, "past_present_share_buffer");
    reader.ignore("rotary_embedding_dim");
  }

 protected:
  /// The result and the present state. `all` holds query, key and value side by side.
  Terms attend_projected(Trace& trace, Term all, Term mask, Term past, Term score_bias) const {
    nn::require_rank("the projected input", trace.shape(all), 3);
    const Shape bounds = column_bounds(trace.shape(all)[2]);
    const auto projection = [&](std::string_view what, size_t index) {
      return by_heads(trace, what, trace.slice(all, 2, bounds[index], bounds[index + 1]));
    };
    const Term past_key = half_of_past(trace, past, 0);
    const Term past_value = half_of_past(trace, past, 1);
    const Term key = nn::after_past(trace, "the past keys", past_key, projection("the key", 1));
    const Term value =
        nn::after_past(trace, "the past values", past_value, projection("the value", 2));
    const Term y =
        attend(trace, {projection("the query", 0), key, value, past_key, mask, score_bias});
    if (output_count() == 1) {
      return {y};
    }
    const Shape present = nn::concatenated({2}, trace.shape(key));
    return {y, trace.reshape(nn::concat(trace, {key, value}, 0), present)};
  }

 private:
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

class FloatAttention final : public SelfAttention {
 public:
  using SelfAttention::SelfAttention;

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::refuse_input(inputs, kPastLength, "past_sequence_length");
    nn::require_integers(inputs, {kMask});
    return {nn::shared_float_type(inputs, {kX, kWeights, kBias, kPast, kScoreBias}), inputs[kX]};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    nn::require_rank("the weights", trace.shape(inputs[kWeights]), 2);
    const Term all = nn::affine(trace, inputs[kX], inputs[kWeights], inputs[kBias]);
    return attend_projected(trace, all, inputs[kMask], inputs[kPast], inputs[kScoreBias]);
  }

 private:
  enum Input : size_t { kX, kWeights, kBias, kMask, kPast, kScoreBias, kPastLength };
};

/// Only its projection is in integers.
class QuantizedAttention final : public SelfAttention {
 public:
  using SelfAttention::SelfAttention;

  Traits traits() const override { return {.float32_only = true}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::byte_type(inputs, kX, kXZero);
    nn::byte_type(inputs, kW, kWZero);
    nn::require_integers(inputs, {kMask});
    return {nn::shared_float_type(inputs, {kBias, kXScale, kWScale, kPast}), inputs[kBias]};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    nn::require_rank("the weights", trace.shape(inputs[kW]), 2);
    const Term sums =
        nn::integer_matmul(trace, inputs[kX], inputs[kXZero], inputs[kW], inputs[kWZero]);
    const Term all =
        nn::dequantized_sums(trace, sums, inputs[kXScale], inputs[kWScale], inputs[kBias]);
    return attend_projected(trace, all, inputs[kMask], inputs[kPast], {});
  }

 private:
  enum Input : size_t { kX, kW, kBias, kXScale, kWScale, kMask, kXZero, kWZero, kPast };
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

}  // namespace

void add_multi_head_ops(OpList& list) {
  list.add<FloatAttention>("Attention", {2, 7, 2}, kMicrosoftDomain);
  list.add<QuantizedAttention>("QAttention", {5, 9, 2}, kMicrosoftDomain);
  list.add<MultiHeadAttention>("MultiHeadAttention", {1, 10, 4}, kMicrosoftDomain);
}

}  // namespace plumb
