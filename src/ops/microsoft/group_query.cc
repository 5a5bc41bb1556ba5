// The attention of decoder-only language models, and its rotary positions.

#include <array>
#include <limits>

#include "ops/microsoft/family.h"
#include "ops/microsoft/group_query.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/registry.h"
#include "ops/sequence/attention_terms.h"
#include "support/error.h"

namespace plumb {
namespace {

/// Where a run's tokens go in a cache whose sequences have each their own length.
struct Placement {
  int64_t steps;
  int64_t total;     ///< The longest sequence's length, these tokens included.
  int64_t capacity;  ///< The rows of the cache after this run.
  Term starts;       ///< batch x 1 x 1: how many tokens each sequence had before.

  bool is_prompt() const { return steps == total; }
};

/// For each sequence: its old rows, then those of `current`, then zeros.
Term updated_cache(Trace& trace, std::string_view what, Term past, Term current,
                   const Placement& placement) {
  const Term joined = nn::after_past(trace, what, past, current);
  if (placement.is_prompt()) {
    return nn::padded(trace, current, 2, 0, placement.capacity - placement.steps);
  }
  const Term source = nn::padded(trace, joined, 2, 0, 1);
  const Shape& shape = trace.shape(source);
  const Term blank_row = trace.integers({shape[2] - 1});
  const Term first_new_row = trace.integers({shape[2] - 1 - placement.steps});
  const Term places = nn::positions(trace, placement.capacity);
  const Term shifted =
      nn::plus(trace, trace.apply("Sub", {places, placement.starts}), first_new_row);
  const Term rows = trace.apply("Where", {trace.apply("Less", {places, placement.starts}), places,
                                          trace.apply("Min", {shifted, blank_row})});
  const int64_t caches = shape[0] * shape[1];
  const Term bases =
      trace.reshape(trace.apply("Mul", {nn::positions(trace, caches), trace.integers({shape[2]})}),
                    {shape[0], shape[1], 1});
  return trace.apply("Gather", {trace.reshape(source, {caches * shape[2], shape[3]}),
                                nn::plus(trace, bases, rows)});
}

/// Causal attention with a cache.
class GroupQueryAttention final : public CompositeOp, GroupQueryInputs {
 public:
  explicit GroupQueryAttention(OpReader& reader)
      : CompositeOp(reader.spec()),
        query_heads_(nn::read_size(reader, "num_heads")),
        key_heads_(nn::read_size(reader, "kv_num_heads")),
        window_(nn::read_size(reader, "local_window_size", -1, -1)),
        scale_(reader.get("scale", 0.0F)),
        softcap_(reader.get("softcap", 0.0F)),
        rotates_(reader.flag("do_rotary")),
        is_interleaved_(reader.flag("rotary_interleaved")) {
    if (reader.get<int64_t>("smooth_softmax", 0) == 1) {
      fail(ErrorKind::Unsupported, "'smooth_softmax' is not supported");
    }
    nn::refuse_option(reader, "causal", 1);
    for (const std::string_view name :
         {"qk_output", "sliding_window_cache", "kv_cache_bit_width"}) {
      nn::refuse_option(reader, name);
    }
    reader.choice<bool>("k_quant_type", {{"NONE", false}});
    reader.choice<bool>("v_quant_type", {{"NONE", false}});
    reader.ignore("qk_norm_epsilon");  // of inputs that are refused
  }

  Traits traits() const override { return {.shape_inputs = {kTotal}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    for (size_t i = 0; i < kRefusedInputs.size(); ++i) {
      nn::refuse_input(inputs, kFirstRefused + i, kRefusedInputs[i]);
    }
    if (inputs[kLastIndices] == DType::Undefined || inputs[kTotal] == DType::Undefined) {
      fail(ErrorKind::Malformed, "'seqlens_k' and 'total_sequence_length' are required");
    }
    nn::require_integers(inputs, {kLastIndices, kTotal, kPositionIds});
    const DType type = nn::shared_float_type(
        inputs, {kQuery, kKey, kValue, kPastKey, kPastValue, kCos, kSin, kScoreBias});
    return {type, type, type, type};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    nn::AttentionInputs attention = by_heads(trace, inputs);
    const Placement placement = place(trace, inputs);
    // batch x 1 x steps
    const Term places = nn::plus(trace, placement.starts, nn::positions(trace, placement.steps));
    if (rotates_) {
      const Term ids = rotary_positions(trace, inputs[kPositionIds], places, placement);
      const Term cos = nn::look_up_angles(trace, inputs[kCos], ids);
      const Term sin = nn::look_up_angles(trace, inputs[kSin], ids);
      attention.query = nn::rotate(trace, attention.query, cos, sin, is_interleaved_);
      attention.key = nn::rotate(trace, attention.key, cos, sin, is_interleaved_);
    }
    const Term keys =
        updated_cache(trace, "the past keys", inputs[kPastKey], attention.key, placement);
    const Term values =
        updated_cache(trace, "the past values", inputs[kPastValue], attention.value, placement);
    attention.key = nn::part(trace, keys, 2, 0, placement.total);
    attention.value = nn::part(trace, values, 2, 0, placement.total);
    attention.softcap = softcap_;
    if (scale_ != 0) {
      attention.scale = scale_;
    }
    attention.biases = {inputs[kScoreBias],
                        nn::mask_bias(trace, visible_keys(trace, places, placement.total),
                                      -std::numeric_limits<double>::infinity(), keys)};
    return {nn::merge_heads(trace, nn::attend(trace, attention).output), keys, values};
  }

 private:
  static constexpr std::array<std::string_view, 6> kRefusedInputs = {
      "head_sink", "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"};

  nn::AttentionInputs by_heads(Trace& trace, InputList<Term> inputs) const {
    if (!inputs[kKey]) {
      const int64_t values_begin = query_heads_ + key_heads_;
      const Term all =
          nn::split_heads(trace, "the packed input", inputs[kQuery], values_begin + key_heads_);
      return {.query = trace.slice(all, 1, 0, query_heads_),
              .key = trace.slice(all, 1, query_heads_, values_begin),
              .value = trace.slice(all, 1, values_begin, values_begin + key_heads_)};
    }
    const Term query = nn::split_heads(trace, "the query", inputs[kQuery], query_heads_);
    const Shape& shape = trace.shape(query);
    const auto like_query = [&](std::string_view what, Input input) {
      nn::require_shape(what, trace.shape(inputs[input]),
                        {shape[0], shape[2], key_heads_ * shape[3]});
      return nn::split_heads(trace, what, inputs[input], key_heads_);
    };
    return {.query = query,
            .key = like_query("the key", kKey),
            .value = like_query("the value", kValue)};
  }

  static Placement place(Trace& trace, InputList<Term> inputs) {
    const int64_t batch = trace.shape(inputs[kQuery])[0];
    const int64_t steps = trace.shape(inputs[kQuery])[1];
    const int64_t total = trace[inputs[kTotal]].value.to_int64();
    const int64_t past_rows =
        trace[inputs[kPastKey]].rank() == 4 ? trace.shape(inputs[kPastKey])[2] : 0;
    nn::require_shape("the past values", trace.shape(inputs[kPastValue]),
                      trace.shape(inputs[kPastKey]));
    if (total < steps || total > past_rows + steps) {
      fail(ErrorKind::BadShape,
           "'total_sequence_length' is {}, but there are {} new tokens and room for {} old ones",
           total, steps, past_rows);
    }
    Placement placement{.steps = steps, .total = total, .capacity = std::max(total, past_rows)};
    if (placement.is_prompt()) {
      placement.starts = nn::zeros(trace, {batch, 1, 1}, /*like=*/trace.integers({0}));
      return placement;
    }
    const Term last = nn::checked_integers(trace, "an entry of 'seqlens_k'", inputs[kLastIndices],
                                           steps - 1, total - 1);
    placement.starts =
        trace.apply("Sub", {trace.reshape(last, {batch, 1, 1}), trace.integers({steps - 1})});
    return placement;
  }

  static Term rotary_positions(Trace& trace, Term given, Term places, const Placement& placement) {
    if (!given) {
      return places;
    }
    const Term ids = trace.cast(given, DType::Int64);
    if (!placement.is_prompt()) {
      return trace.reshape(ids, trace.shape(places));
    }
    // A prompt counts on from the first of them.
    return nn::plus(trace, places, trace.slice(trace.reshape(ids, {-1}), 0, 0, 1));
  }

  /// batch x 1 x steps x keys.
  Term visible_keys(Trace& trace, Term places, int64_t keys) const {
    const Term column = trace.reshape(places, nn::concatenated(trace.shape(places), {1}));
    const Term age = trace.apply("Sub", {column, nn::positions(trace, keys)});
    const Term is_earlier = trace.apply("GreaterOrEqual", {age, trace.scalar(0, age)});
    if (window_ < 0) {
      return is_earlier;
    }
    return trace.apply("And", {is_earlier, trace.apply("Less", {age, trace.integers({window_})})});
  }

  int64_t query_heads_;
  int64_t key_heads_;
  int64_t window_;
  float scale_;
  float softcap_;
  bool rotates_;
  bool is_interleaved_;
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

void add_group_query_ops(OpList& list) {
  list.add<GroupQueryAttention>("GroupQueryAttention", {1, 17, 4}, kMicrosoftDomain);
  list.add<OffsetRotaryEmbedding>("RotaryEmbedding", {4, 4}, kMicrosoftDomain);
}

}  // namespace plumb
