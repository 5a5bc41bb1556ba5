// What outside judges cannot show: refusals, cases that ONNX leaves open, and the resolved meanings
// that the engine reads. Values are compared with the peers in tests/python.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "helpers/graph_builder.h"
#include "ops/array/pad.h"
#include "ops/array/slice.h"
#include "ops/array/transpose.h"
#include "ops/evaluate.h"
#include "ops/math/pointwise.h"
#include "ops/math/reduce.h"
#include "ops/registry.h"
#include "support/error.h"

namespace plumb {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using Integers = std::vector<int64_t>;

constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor zeros(const Shape& shape, DType dtype = DType::Float32) {
  return {dtype, shape};
}

Tensor integers(const Integers& values) {
  return Tensor::vector(values);
}

Operand known(const Tensor& value) {
  return {value.dtype(), value.shape(), value};
}

Operand unknown(const Shape& shape) {
  return {DType::Float32, shape};
}

Tensor result_of(const OpSpec& spec, const Tensors& inputs) {
  return evaluate(make_op(spec), inputs).front();
}

template <typename Definition>
std::shared_ptr<const Definition> made(const OpSpec& spec) {
  return std::dynamic_pointer_cast<const Definition>(make_op(spec));
}

void expect_refusal(const OpSpec& spec, const Tensors& inputs, ErrorKind kind,
                    const std::string& phrase) {
  try {
    result_of(spec, inputs);
    ADD_FAILURE() << spec.type << " gave a result, not: " << phrase;
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    EXPECT_THAT(error.what(), HasSubstr(phrase));
  }
}

TEST(Refusals, NameBothShapes) {
  constexpr ErrorKind kBad = ErrorKind::BadShape;
  const Tensor x = zeros({2, 3});
  expect_refusal({"Add"}, {x, zeros({4})}, kBad, "2x3 and 4");
  expect_refusal({"PRelu"}, {zeros({3}), x}, kBad, "2x3 does not broadcast to the input's shape 3");
  expect_refusal({"Concat", {{"axis", int64_t{0}}}}, {x, zeros({2, 4})}, kBad, "2x3 and 2x4");
  expect_refusal({"Reshape"}, {x, integers({4, -1})}, kBad, "2x3 to [4, -1]");
  expect_refusal({"Reshape"}, {x, integers({1, 5})}, kBad, "it has 6 elements, not 5");
  expect_refusal({"Transpose", {{"perm", Integers{0, 2, 1}}}}, {x}, kBad, "[0, 2, 1]");
  expect_refusal({"Squeeze"}, {x, integers({1})}, kBad, "axis 1 of shape 2x3");
  expect_refusal({.type = "Split", .output_count = 2}, {x, integers({1, 2})}, kBad, "[1, 2]");
  expect_refusal({"TopK"}, {x, integers({4})}, kBad, "top 4 on axis 1 of a tensor of shape 2x3");
}

TEST(Refusals, NameAnIndexOutOfRange) {
  const Tensor x = zeros({2, 3});
  for (const int64_t index : {int64_t{2}, int64_t{-3}, kLeast, kLargest}) {
    const Tensor indices = Tensor::of<int64_t>({1, 1}, {index});
    const std::string phrase = "index " + std::to_string(index) + " is out of range on axis 0";
    for (const char* type : {"Gather", "GatherElements", "GatherND"}) {
      expect_refusal({type}, {x, indices}, ErrorKind::BadShape, phrase);
    }
    expect_refusal({"ScatterElements"}, {x, indices, zeros({1, 1})}, ErrorKind::BadShape, phrase);
    expect_refusal({"ScatterND"}, {x, indices, zeros({1, 3})}, ErrorKind::BadShape, phrase);
  }
}

TEST(Refusals, NameMismatchedTypes) {
  constexpr ErrorKind kBad = ErrorKind::Malformed;
  const Tensor x = zeros({2});
  expect_refusal({"Mul"}, {x, zeros({2}, DType::Float16)}, kBad, "float32 and input 2 is float16");
  expect_refusal({"Where"}, {x, x, x}, kBad, "input 1 is float32, but must be bool");
  expect_refusal({"Gather"}, {x, x}, kBad, "input 2 is float32, but must be int64 or int32");
}

TEST(Refusals, NameASpellingFromAnotherOpset) {
  const Tensor x = zeros({1, 2});
  expect_refusal({.type = "ReduceMean", .opset = 17}, {x, integers({1})}, ErrorKind::Malformed,
                 "needs opset 18");
  expect_refusal({"Squeeze", {{"axes", Integers{0}}}}, {x}, ErrorKind::Unsupported, "'axes'");
}

TEST(IntegerArithmetic, NeverTraps) {
  const Tensors operands = {integers({7, kLeast, -7}), integers({0, -1, 2})};
  EXPECT_THAT(result_of({"Div"}, operands).to_int64s(), ElementsAre(0, kLeast, -3));
  EXPECT_THAT(result_of({"Mod"}, operands).to_int64s(), ElementsAre(0, 0, 1));
  EXPECT_THAT(result_of({"Pow"}, {integers({2, -1, 0}), integers({-3})}).to_int64s(),
              ElementsAre(0, -1, 0));
}

TEST(Range, SpansAllOfInt64) {
  const Tensors bounds = {integers({kLeast}), integers({kLargest}), integers({kLargest})};
  EXPECT_THAT(result_of({"Range"}, bounds).to_int64s(), ElementsAre(kLeast, -1, kLargest - 1));
  expect_refusal({"Range"}, {bounds[0], bounds[1], integers({0})}, ErrorKind::BadShape,
                 "does not end");
}

TEST(Cast, RoundsOnce) {
  // Rounding to float32 first would make this a tie, which goes down to 1.
  const Tensor x = Tensor::scalar(1 + 0x1p-11 + 0x1p-40);
  EXPECT_EQ(result_of({"Cast", {{"to", int64_t{10}}}}, {x}).to_double(), 1 + 0x1p-10);
  EXPECT_EQ(result_of({"CastLike"}, {x, zeros({}, DType::Float16)}).to_double(), 1 + 0x1p-10);
}

TEST(Reduce, OfNothingGivesTheIdentity) {
  EXPECT_EQ(result_of({"ReduceMax"}, {zeros({0})}).to_double(), -kInfinity);
  EXPECT_EQ(result_of({"ReduceMax"}, {zeros({0}, DType::Int8)}).to_int64(), -128);
  EXPECT_EQ(result_of({"ReduceMin"}, {zeros({0}, DType::Bool)}).to_int64(), 1);
  EXPECT_THAT(result_of({"ReduceMean"}, {zeros({0})}).to_double(), IsNan());
}

TEST(Reduce, LogSumExpKeepsInfinitiesAndDoesNotOverflow) {
  const Tensor x = Tensor::of<double>({3, 2}, {1000, 1000, -kInfinity, -kInfinity, kInfinity, 0});
  EXPECT_THAT(result_of({"ReduceLogSumExp"}, {x, integers({1})}).to_doubles(),
              ElementsAre(1000 + std::log(2.0), -kInfinity, kInfinity));
}

TEST(Reduce, StallsInAHalfAccumulator) {
  const Tensor ones = Tensor::vector(std::vector<float>(3000, 1)).converted(DType::Float16);
  EXPECT_EQ(result_of({"ReduceSum"}, {ones}).to_double(), 3000);
  EXPECT_EQ(result_of({.type = "ReduceSum", .accumulator = DType::Float16}, {ones}).to_double(),
            2048);
}

TEST(TopK, PutsNanAboveEveryNumber) {
  const Tensor x = Tensor::vector<double>({1, std::nan(""), kInfinity, -0.0, 0});
  const Tensors outputs =
      evaluate(make_op({.type = "TopK", .output_count = 2}), {x, integers({5})});
  EXPECT_THAT(outputs[1].to_int64s(), ElementsAre(1, 2, 0, 3, 4));
}

TEST(ResolvedMeaning, OfClipIsTheSameInEitherSpelling) {
  const auto old_clip = made<PointwiseOp>({"Clip", {{"min", 0.0F}, {"max", 6.0F}}, 7});
  const auto new_clip = made<PointwiseOp>({"Clip"});
  const ClipBounds none{-1, -1};
  std::vector<Operand> inputs = {unknown({4})};
  EXPECT_EQ(old_clip->clip_bounds(inputs).value_or(none).highest, 6);
  inputs = {unknown({4}), {}, known(Tensor::scalar(6.0F))};
  EXPECT_EQ(new_clip->clip_bounds(inputs).value_or(none).highest, 6);
  EXPECT_EQ(new_clip->clip_bounds(inputs).value_or(none).lowest, -kInfinity);
  inputs[1] = unknown({});
  EXPECT_FALSE(new_clip->clip_bounds(inputs));
}

TEST(ResolvedMeaning, CountsAxesFromTheStart) {
  const Operand x = unknown({4, 5, 6});
  const auto list = [](const Integers& values) { return known(integers(values)); };
  EXPECT_THAT(made<ReduceOp>({"ReduceMean"})->axes(std::vector{x, list({-1, 0})}),
              ElementsAre(0, 2));
  EXPECT_THAT(made<TransposeOp>({"Transpose"})->permutation(3), ElementsAre(2, 1, 0));
  EXPECT_THAT(made<SplitOp>({.type = "Split", .output_count = 3})->sizes(std::vector{x}),
              ElementsAre(2, 2, 0));

  const std::vector slicing = {x, list({-1}), list({kLeast}), list({-2}), list({-2})};
  EXPECT_THAT(made<SliceOp>({"Slice"})->slices(slicing)[1], ::testing::FieldsAre(4, -2, 3));
  const std::vector padding = {x, list({1, 2}), Operand{}, list({-1})};
  EXPECT_THAT(made<PadOp>({"Pad"})->pads(padding)[2], ::testing::FieldsAre(1, 2));
}

/// A Loop whose body never ends it, and collects `x` after doubling its length.
OpSpec doubling_loop() {
  testing::GraphBuilder body;
  body.input("trip", {}, DType::Int64);
  const ValueId go = body.input("go", {}, DType::Bool);
  const ValueId x = body.input("x", {-1});
  const ValueId doubled = body.op("Concat", {x, x}, {{"axis", int64_t{0}}});
  return {"Loop", {{"body", std::make_shared<const Graph>(body.finish({go, doubled, x}))}}};
}

TEST(Loop, RefusesToStackDifferentShapes) {
  expect_refusal(doubling_loop(), {Tensor::scalar<int64_t>(2), {}, zeros({3})}, ErrorKind::BadShape,
                 "'x' has shape 3 in one iteration and 6 in another");
}

TEST(Loop, StopsAtItsLimit) {
  testing::GraphBuilder body;
  body.input("trip", {}, DType::Int64);
  const ValueId go = body.input("go", {}, DType::Bool);
  const ValueId x = body.input("x", {});
  const OpSpec endless{"Loop", {{"body", std::make_shared<const Graph>(body.finish({go, x}))}}};
  expect_refusal(endless, {{}, {}, zeros({})}, ErrorKind::Limit, "1,000,000 iterations");
}

}  // namespace
}  // namespace plumb
