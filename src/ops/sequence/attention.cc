#include <array>
#include <limits>

#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/registry.h"
#include "ops/sequence/attention_terms.h"
#include "ops/sequence/family.h"
#include "support/error.h"

namespace plumb {
namespace {

/// A masked score. A query whose keys are all masked gives NaN, as a row of Softmax does.
constexpr double kMasked = -std::numeric_limits<double>::infinity();

class Attention final : public CompositeOp {
 public:
  explicit Attention(OpReader& reader)
      : CompositeOp(reader.spec()),
        query_heads_(nn::read_size(reader, "q_num_heads", 0, 0)),
        key_heads_(nn::read_size(reader, "kv_num_heads", 0, 0)),
        scale_(reader.find<float>("scale")),
        softcap_(reader.get("softcap", 0.0F)),
        is_causal_(reader.flag("is_causal")),
        shown_stage_(reader.get<int64_t>("qk_matmul_output_mode", 0)) {
    if (const std::optional<int64_t> code = reader.find<int64_t>("softmax_precision")) {
      softmax_type_ = dtype_from_onnx(*code);
    }
    if (shown_stage_ < 0 || shown_stage_ > 3) {
      fail(ErrorKind::Malformed, "'qk_matmul_output_mode' is {}, but must be from 0 to 3",
           shown_stage_);
    }
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::require_integers(inputs, {kLengths});
    const DType type = nn::shared_float_type(inputs, {kQuery, kKey, kPastKey});
    return {type, type, nn::shared_float_type(inputs, {kValue, kPastValue}), type};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const bool is_flat = trace[inputs[kQuery]].rank() == 3;
    const auto by_heads = [&](std::string_view what, Input input, int64_t heads) {
      nn::require_rank(what, trace.shape(inputs[input]), is_flat ? 3 : 4);
      return is_flat ? nn::split_heads(trace, what, inputs[input], heads) : inputs[input];
    };
    const Term query = by_heads("the query", kQuery, query_heads_);
    const Term key = nn::after_past(trace, "the past keys", inputs[kPastKey],
                                    by_heads("the key", kKey, key_heads_));
    const Term value = nn::after_past(trace, "the past values", inputs[kPastValue],
                                      by_heads("the value", kValue, key_heads_));
    const nn::AttentionStages stages =
        nn::attend(trace, {.query = query,
                           .key = key,
                           .value = value,
                           .scale = scale_,
                           .softcap = softcap_,
                           .biases = biases(trace, inputs, query, trace.shape(key)[2]),
                           .softmax_type = softmax_type_});
    const std::array shown = {stages.scores, stages.scores, stages.biased_scores, stages.weights};
    return {is_flat ? nn::merge_heads(trace, stages.output) : stages.output, key, value,
            shown[shown_stage_]};
  }

 private:
  enum Input : size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kLengths };

  Terms biases(Trace& trace, InputList<Term> inputs, Term query, int64_t keys) const {
    const Shape& shape = trace.shape(query);
    Terms all;
    if (const Term mask = inputs[kMask]) {
      nn::require_least_rank("the mask", trace.shape(mask), 1);
      const Term bias = trace.dtype(mask) == DType::Bool
                            ? nn::mask_bias(trace, mask, kMasked, query)
                            : trace.cast(mask, trace.dtype(query));
      const int64_t missing = std::max<int64_t>(keys - trace.shape(mask).back(), 0);
      all.push_back(nn::padded(trace, bias, trace[mask].rank() - 1, 0, missing, kMasked));
    }
    if (is_causal_) {
      const int64_t past = inputs[kPastKey] ? trace.shape(inputs[kPastKey])[2] : 0;
      all.push_back(
          nn::mask_bias(trace, nn::causal_mask(trace, shape[2], keys, past), kMasked, query));
    }
    if (inputs[kLengths]) {
      nn::require_shape("the unpadded lengths", trace.shape(inputs[kLengths]), {shape[0]});
      const Term lengths =
          trace.reshape(trace.cast(inputs[kLengths], DType::Int64), {shape[0], 1, 1, 1});
      const Term is_real = trace.apply("Less", {nn::positions(trace, keys), lengths});
      all.push_back(nn::mask_bias(trace, is_real, kMasked, query));
    }
    return all;
  }

  int64_t query_heads_;
  int64_t key_heads_;
  std::optional<double> scale_;
  float softcap_;
  bool is_causal_;
  int64_t shown_stage_;
  DType softmax_type_ = DType::Undefined;
};

class RotaryEmbedding final : public CompositeOp {
 public:
  explicit RotaryEmbedding(OpReader& reader)
      : CompositeOp(reader.spec()),
        heads_(nn::read_size(reader, "num_heads", 0, 0)),
        rotated_size_(nn::read_size(reader, "rotary_embedding_dim", 0, 0)),
        is_interleaved_(reader.flag("interleaved")) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::require_integers(inputs, {3});
    return {nn::shared_float_type(inputs, {0, 1, 2})};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Shape& shape = trace.shape(inputs[0]);
    const bool is_flat = shape.size() == 3;
    Term x = inputs[0];
    if (is_flat) {
      const int64_t head_size = nn::split_evenly(shape[2], "features", heads_, "heads");
      x = trace.reshape(x, {shape[0], shape[1], heads_, head_size});
    }
    nn::require_rank("the input", trace.shape(x), 4);
    const int64_t features = rotated_size_ > 0 ? rotated_size_ : trace.shape(x)[3];
    const auto angles = [&](Term table) {
      const Term rows = inputs[3] ? nn::look_up_angles(trace, table, inputs[3]) : table;
      Shape spread = trace.shape(rows);
      if (spread.size() != 3 || 2 * spread[2] != features) {
        fail(
            ErrorKind::BadShape,
            "the angles have shape {}, but must be batch x sequence x half the {} rotated features",
            to_string(spread), features);
      }
      spread.insert(spread.begin() + (is_flat ? 2 : 1), 1);
      return trace.reshape(rows, spread);
    };
    const Term cos = angles(inputs[1]);
    const Term sin = angles(inputs[2]);
    return {trace.reshape(nn::rotate(trace, x, cos, sin, is_interleaved_), shape)};
  }

 private:
  int64_t heads_;
  int64_t rotated_size_;
  bool is_interleaved_;
};

}  // namespace

void add_attention_ops(OpList& list) {
  list.add<Attention>("Attention", {3, 7, 4});
  list.add<RotaryEmbedding>("RotaryEmbedding", {3, 4});
}

}  // namespace plumb
