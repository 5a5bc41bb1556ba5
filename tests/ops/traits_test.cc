#include <gtest/gtest.h>

#include "ops/evaluate.h"
#include "ops/quantized/quantize.h"
#include "ops/registry.h"

namespace plumb {
namespace {

TEST(Traits, ALayersChannelAxesAreWhereEvaluationPutsTheChannels) {
  constexpr int64_t kChannels = 7;
  struct Case {
    OpSpec spec;
    Shape input;
    Shape weights;
  };
  const std::vector<Case> cases = {{{"Conv"}, {1, 2, 4, 4}, {kChannels, 2, 1, 1}},
                                   {{"ConvTranspose"}, {1, 2, 4, 4}, {2, kChannels, 1, 1}},
                                   {{"Gemm"}, {3, 2}, {2, kChannels}},
                                   {{"Gemm", {{"transB", int64_t{1}}}}, {3, 2}, {kChannels, 2}},
                                   {{"MatMul"}, {5, 3, 2}, {5, 2, kChannels}}};
  for (const Case& each : cases) {
    SCOPED_TRACE(each.spec.type);
    const OpPtr op = make_op(each.spec);
    const LayerTraits layer = op->traits().layer.value();
    const Shape result =
        evaluate(op, {Tensor(DType::Float32, each.input), Tensor(DType::Float32, each.weights)})[0]
            .shape();
    EXPECT_EQ(each.weights[resolve_axis(layer.weight_channel_axis, each.weights.size())],
              kChannels);
    EXPECT_EQ(result[resolve_axis(layer.result_channel_axis, result.size())], kChannels);
    EXPECT_EQ(layer.takes_bias, find_op("", op->type())->arity.most_inputs > LayerTraits::kBias);
  }
}

TEST(Traits, ActivationsAreOfTheirKinds) {
  const auto kind_of = [](const char* type) { return make_op({type})->traits().activation; };
  EXPECT_EQ(kind_of("Clip"), Activation::Clamp);
  EXPECT_EQ(kind_of("PRelu"), Activation::Leaky);
  EXPECT_EQ(kind_of("HardSwish"), Activation::Lookup);
  EXPECT_EQ(kind_of("Gelu"), Activation::Other);
  EXPECT_EQ(kind_of("Add"), Activation::None);
}

TEST(Traits, EveryNormalizationSaysThatItIsOne) {
  for (const OpDefinition& definition : op_definitions()) {
    OpSpec spec{.type = std::string(definition.type), .domain = std::string(definition.domain)};
    if (spec.type == "GroupNormalization") {
      spec.attributes.set("num_groups", int64_t{1});
    }
    if (spec.type.ends_with("Normalization")) {
      EXPECT_TRUE(make_op(spec)->traits().normalizes) << spec.type;
    }
  }
  EXPECT_FALSE(make_op({"Softmax"})->traits().normalizes);
}

TEST(Traits, FollowTheOperatorAndNotItsName) {
  EXPECT_TRUE(is_quantize(*make_op({.type = "QuantizeLinear", .domain = "com.microsoft"})));
  EXPECT_TRUE(is_dequantize(*make_op({.type = "DequantizeLinear", .domain = "com.microsoft"})));
  EXPECT_FALSE(is_dequantize(*make_op({"QuantizeLinear"})));
  EXPECT_FALSE(UnsupportedOp({"Conv"}, "it has an unknown attribute").traits().layer);
}

TEST(QuantParams, OfATypeSpanAllOfIt) {
  EXPECT_EQ(QuantParams::of(DType::Int8, 0.5F, 2).low(), -65);
  EXPECT_EQ(QuantParams::of(DType::Int8, 0.5F, 2).high(), 62.5);
  EXPECT_EQ(QuantParams::of(DType::UInt16).most, 65535);
  EXPECT_EQ(QuantParams::of(DType::Int16).least, -32768);
}

}  // namespace
}  // namespace plumb
