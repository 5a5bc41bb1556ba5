#include "ops/builder.h"

#include <gtest/gtest.h>

#include "helpers/expect_error.h"
#include "helpers/graph_builder.h"
#include "ops/evaluate.h"

namespace plumb {
namespace {

using ::testing::ElementsAre;
using testing::fails_saying;

/// Neg_1(Relu_0(x)), in opset 13.
class PatchTest : public ::testing::Test {
 protected:
  std::vector<double> results_of(const Graph& edited) const {
    return interpret(edited, {Tensor::vector<float>({-2, 3})})[0].to_doubles();
  }

  testing::GraphBuilder net{13};
  const ValueId x = net.input("x", {2});
  const ValueId positive = net.op("Relu", {x});
  const ValueId negated = net.op("Neg", {positive});
  const Graph graph = net.finish({negated});
  Rewrite rewrite{graph};
  Patch patch{rewrite, "new/"};
};

TEST_F(PatchTest, TakesOverTheResultAndTheSourcesOfWhatItReplaces) {
  const ValueId flipped = patch.apply("Mul", {x, patch.scalar(-1, x)});
  patch.apply("Min", {flipped, patch.scalar(0, x)});
  patch.name_node("Neg_1");
  patch.replace({0, 1});
  const Graph edited = std::move(rewrite).finish();

  EXPECT_THAT(results_of(edited), ElementsAre(0, -3));
  EXPECT_EQ(edited.value(flipped).name, "new/Mul");
  EXPECT_EQ(edited.value(edited.node(1).inputs[1]).name, "new/constant_2");
  EXPECT_EQ(edited.node(0).op->spec().opset, 13);
  EXPECT_EQ(edited.node(1).name, "Neg_1");
  EXPECT_THAT(edited.node(1).outputs, ElementsAre(negated));
  EXPECT_THAT(edited.node(1).sources, ElementsAre("Relu_0", "Neg_1"));
}

TEST_F(PatchTest, InsertsNodesThatStandForNoneOfTheUsers) {
  const ValueId doubled = patch.apply_as("x", patch.make("Add"), {negated, negated});
  const ValueId whole = rewrite.add_value("whole", DType::Int32);
  patch.apply_into(whole, "Cast", {doubled}, {{"to", static_cast<int64_t>(DType::Int32)}});
  patch.insert_before(2);
  rewrite.set_outputs({whole});
  const Graph edited = std::move(rewrite).finish();

  EXPECT_THAT(results_of(edited), ElementsAre(0, -6));
  EXPECT_EQ(edited.value(doubled).name, "x_2");
  EXPECT_TRUE(edited.node(2).sources.empty());
}

TEST_F(PatchTest, FollowsAndChecksTypes) {
  const ValueIds top = patch.apply("TopK", {x, patch.integers({1})}, {}, 2);
  EXPECT_EQ(patch.type_of(top[0]), DType::Float32);
  EXPECT_EQ(patch.type_of(patch.scalar(1, top[1])), DType::Int64);
  EXPECT_THAT([&] { patch.apply("Add", top); }, fails_saying("int64"));
  EXPECT_THAT(([&] { patch.apply("Relu", {x}, {{"slope", 1.0F}}); }), fails_saying("slope"));

  const ValueId unknown = patch.unsupported({.type = "Mystery"}, "it is made up", {x})[0];
  EXPECT_EQ(patch.type_of(patch.apply("Add", {unknown, top[1]})), DType::Undefined);
}

}  // namespace
}  // namespace plumb
