#include "targets/tensorrt/trtexec_files.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "candidates/dumps/dump.h"
#include "support/error.h"

namespace plumb {
namespace {

using testing::ElementsAre;
using testing::IsNan;

TEST(TrtexecJson, ReadsWhatIsNotJson) {
  const NamedTensors tensors = parse_trtexec_json(R"([
  { "name" : "a"b\c"
  , "dimensions" : "2x3"
  , "values" : [ 0.5, nan, -nan(ind), inf, -inf, 1.23457e+06 ]
  }
, { "name" : "count", "dimensions" : "", "values" : [ 16777217 ] }
, { "name" : "none", "dimensions" : "0x4", "values" : [  ] }
])");
  ASSERT_EQ(tensors.size(), 3);
  EXPECT_EQ(tensors[0].name, R"(a"b\c)");
  EXPECT_THAT(tensors[0].tensor.shape(), ElementsAre(2, 3));
  EXPECT_THAT(tensors[0].tensor.to_doubles(),
              ElementsAre(0.5, IsNan(), IsNan(), INFINITY, -INFINITY, 1234570));
  EXPECT_EQ(tensors[1].tensor.to_int64(), 16777217);
  EXPECT_THAT(tensors[2].tensor.shape(), ElementsAre(0, 4));
}

TEST(TrtexecJson, RefusesEveryTruncation) {
  const std::string text = R"([ { "name" : "y", "dimensions" : "1x2", "values" : [ 1, 2 ] } ])";
  for (size_t size = 0; size < text.size(); ++size) {
    EXPECT_THROW(parse_trtexec_json(text.substr(0, size)), Error) << size;
  }
}

TEST(TrtexecJson, TakesASizeThatDependsOnDataFromTheSentenceAboutIt) {
  const NamedTensors tensors = parse_trtexec_json(R"([ { "name" : "kept", "dimensions" : "-1x3"
  , "values" : [ Final shape is 2x3 reported by the output allocator.
0, 0, 5, 0, 1, 7 ] } ])");
  EXPECT_THAT(tensors.at(0).tensor.shape(), ElementsAre(2, 3));
  EXPECT_THAT(tensors[0].tensor.to_int64s(), ElementsAre(0, 0, 5, 0, 1, 7));
  EXPECT_THAT(
      [] {
        parse_trtexec_json(R"([ { "name" : "kept", "dimensions" : "-1x3", "values" : [  ] } ])");
      },
      testing::ThrowsMessage<Error>(testing::HasSubstr("depends on data")));
}

TEST(TrtexecJson, ReadsBytesThatLookLikeSyntax) {
  const std::string text =
      "[ { \"name\" : \"q\", \"dimensions\" : \"5\", \"values\" : [  , ], ,, 7, \x80 ] } ]";
  EXPECT_THAT(parse_trtexec_json(text, {"q"}).at(0).tensor.to_int64s(),
              ElementsAre(32, 93, 44, 55, -128));
  for (size_t size = 0; size < text.size(); ++size) {
    EXPECT_THROW(parse_trtexec_json(text.substr(0, size), {"q"}), Error) << size;
  }
}

TEST(TrtexecRaw, KnowsTheWordsOfEachRelease) {
  EXPECT_EQ(parse_raw_binding("y.output.1.3.Float.raw").value().dtype, DType::Float32);
  EXPECT_EQ(parse_raw_binding("y.output.1.3.Half.raw").value().dtype, DType::Float16);
  EXPECT_EQ(parse_raw_binding("y.output.1.3.UInt8.raw").value().dtype, DType::UInt8);
  EXPECT_TRUE(parse_raw_binding("y.output.-1.3.int64.raw").value().has_open_size());
}

TEST(TrtexecRaw, NamesAreReadFromTheRight) {
  const auto binding = parse_raw_binding("_layer.0_output.1.output.1.30.fp16.raw");
  ASSERT_TRUE(binding);
  EXPECT_EQ(binding->name, file_safe_name("/layer.0/output.1"));
  EXPECT_THAT(binding->shape, ElementsAre(1, 30));
  EXPECT_EQ(binding->dtype, DType::Float16);
  EXPECT_TRUE(parse_raw_binding("n.input..int64.raw").value().shape.empty());
  EXPECT_FALSE(parse_raw_binding("picture.raw"));
  EXPECT_FALSE(parse_raw_binding("y.output.big.fp32.raw"));
}

}  // namespace
}  // namespace plumb
