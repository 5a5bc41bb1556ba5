// Normalizations that add up their own input.

#include "ops/microsoft/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/registry.h"
#include "ops/sequence/attention_terms.h"
#include "support/error.h"

namespace plumb {
namespace {

constexpr float kDefaultEpsilon = 1e-12F;

/// The outputs are the result, the mean, the reciprocal of the deviation, and the sum itself. The
/// simplified form has no beta, and takes the mean to be zero.
class SkipLayerNormalization final : public CompositeOp {
 public:
  explicit SkipLayerNormalization(OpReader& reader)
      : CompositeOp(reader.spec()),
        epsilon_(reader.get("epsilon", kDefaultEpsilon)),
        is_simplified_(type() == "SkipSimplifiedLayerNormalization") {}

  Traits traits() const override { return {.normalizes = true}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    const DType dtype = nn::shared_float_type(inputs, {0, 1, 2, 3, 4});
    return {dtype, DType::Float32, DType::Float32, dtype};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Term gamma = inputs[2];
    nn::require_broadcast("the skipped input", trace.shape(inputs[1]), trace.shape(inputs[0]));
    const Term sum =
        nn::plus_bias(trace, nn::plus(trace, inputs[0], inputs[1]), inputs[is_simplified_ ? 3 : 4]);
    if (is_simplified_) {
      nn::require_broadcast("gamma", trace.shape(gamma), trace.shape(sum));
      const Term root = nn::root_mean_square(trace, sum, -1, epsilon_);
      const Term factor = trace.apply("Reciprocal", {root});
      return {trace.apply("Mul", {trace.apply("Mul", {sum, factor}), gamma}),
              nn::zeros(trace, trace.shape(root), root), factor, sum};
    }
    const Term y =
        trace.apply("LayerNormalization", {sum, gamma, inputs[3]}, {{"epsilon", epsilon_}});
    if (output_count() == 1) {
      return {y};
    }
    // Models ask for the sum, and leave the statistics unnamed: these steps are seldom used.
    const Term mean = trace.apply("ReduceMean", {sum, trace.integers({-1})});
    const Term deviation =
        nn::root_mean_square(trace, trace.apply("Sub", {sum, mean}), -1, epsilon_);
    return {y, mean, trace.apply("Reciprocal", {deviation}), sum};
  }

 private:
  float epsilon_;
  bool is_simplified_;
};

/// BERT's embedding layer. The outputs are the result, the number of tokens that the mask keeps in
/// each sequence, and the sum of the embeddings.
class EmbedLayerNormalization final : public CompositeOp {
 public:
  explicit EmbedLayerNormalization(OpReader& reader)
      : CompositeOp(reader.spec()), epsilon_(reader.get("epsilon", kDefaultEpsilon)) {
    reader.ignore("mask_index_type");  // it only says whether the second output is needed
  }

  Traits traits() const override { return {.normalizes = true}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    for (const Input input : {kWords, kPositions, kGamma}) {
      if (inputs[input] == DType::Undefined) {
        fail(ErrorKind::Malformed, "input {} is missing", input + 1);
      }
    }
    if ((inputs[kSegmentIds] == DType::Undefined) != (inputs[kSegments] == DType::Undefined)) {
      fail(ErrorKind::Malformed, "it must have both segment ids and their embedding, or neither");
    }
    nn::require_integers(inputs, {kWordIds, kSegmentIds, kMask, kPositionIds});
    const DType type =
        nn::shared_float_type(inputs, {kWords, kPositions, kSegments, kGamma, kBeta});
    return {type, DType::Int32, type};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Shape& tokens = trace.shape(inputs[kWordIds]);
    nn::require_rank("the word ids", tokens, 2);
    const auto embed = [&](std::string_view what, Input table, Term ids) {
      const Shape& shape = trace.shape(inputs[table]);
      nn::require_rank("an embedding", shape, 2);
      nn::require_shape("an embedding", shape, {shape[0], trace.shape(inputs[kWords])[1]});
      nn::require_broadcast(what, trace.shape(ids), tokens);
      return trace.apply("Gather",
                         {inputs[table], nn::checked_integers(trace, what, ids, 0, shape[0] - 1)});
    };
    const Term places =
        inputs[kPositionIds] ? inputs[kPositionIds] : nn::positions(trace, tokens[1]);
    Term sum = embed("a word id", kWords, inputs[kWordIds]);
    sum = nn::plus(trace, sum, embed("a position", kPositions, places));
    if (inputs[kSegments]) {
      sum = nn::plus(trace, sum, embed("a segment id", kSegments, inputs[kSegmentIds]));
    }
    return {trace.apply("LayerNormalization", {sum, inputs[kGamma], inputs[kBeta]},
                        {{"epsilon", epsilon_}}),
            kept_tokens(trace, inputs[kMask], tokens), sum};
  }

 private:
  enum Input : size_t {
    kWordIds,
    kSegmentIds,
    kWords,
    kPositions,
    kSegments,
    kGamma,
    kBeta,
    kMask,
    kPositionIds,
  };

  static Term kept_tokens(Trace& trace, Term mask, const Shape& tokens) {
    if (!mask) {
      return nn::zeros(trace, {tokens[0]}, /*like=*/trace.integers({0}));
    }
    nn::require_shape("the mask", trace.shape(mask), tokens);
    const Term is_kept = trace.apply("Equal", {mask, trace.scalar(1, mask)});
    return trace.apply("ReduceSum", {trace.cast(is_kept, DType::Int32), trace.integers({1})},
                       {{"keepdims", int64_t{0}}});
  }

  float epsilon_;
};

}  // namespace

void add_skip_normalization_ops(OpList& list) {
  list.add<SkipLayerNormalization>("SkipLayerNormalization", {3, 5, 4}, kMicrosoftDomain);
  list.add<SkipLayerNormalization>("SkipSimplifiedLayerNormalization", {3, 4, 4}, kMicrosoftDomain);
  list.add<EmbedLayerNormalization>("EmbedLayerNormalization", {1, 9, 3}, kMicrosoftDomain);
}

}  // namespace plumb
