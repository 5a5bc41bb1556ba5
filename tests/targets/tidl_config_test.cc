#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "helpers/expect_error.h"
#include "helpers/scratch_folder.h"
#include "targets/tidl/frames.h"
#include "targets/tidl/load_network.h"
#include "targets/tidl/settings.h"

namespace plumb::tidl {
namespace {

using ::testing::ElementsAre;
using testing::fails_saying;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Config import_config(const std::string& more) {
  return {"import.txt", "inputNetFile = m.onnx\n" + more};
}

TEST(TidlConfig, ReadsCommentsQuotesAndLineEnds) {
  const Config config("c", "\xEF\xBB\xBF# a = 0\r\na\t=\t\"x # y\"  # z\rb = 1 2\n\nb = 3 4 \n");
  EXPECT_EQ(config.text("a"), "x # y");
  EXPECT_THAT(config.numbers("b"), ElementsAre(3, 4));
  EXPECT_EQ(Config("c", std::string("\xFF\xFEz\0 \0=\0 \0007\0", 12)).integer("z", 0, 0, 9), 7);
}

TEST(TidlConfig, SkipsWhatTidlSkipsAndSaysSo) {
  for (const std::string line : {"numParamBits=12", "numParamBits =12", "numParamBits 12",
                                 "numparambits = 12", "numParamBit = 12"}) {
    const Config config = import_config(line);
    EXPECT_EQ(settings_of(config).weight_bits, 8) << line;
    EXPECT_THAT(config.notes(), ElementsAre(HasSubstr("line 2, is skipped")));
    EXPECT_THAT(config.notes(), ElementsAre(HasSubstr("numParamBits")));
  }
}

TEST(TidlConfig, ListsIdleAndOverriddenKeys) {
  EXPECT_THAT(import_config("numFrames = 2\nnumFrames = 2").notes(), IsEmpty());
  EXPECT_THAT(import_config("numFrames = 1\nperfSimTool = a\nnumFrames = 2\nnovelty = 1").notes(),
              ElementsAre(HasSubstr("again on line 4"), HasSubstr("perfSimTool and novelty")));
}

TEST(TidlConfig, NamesTheLineOfABadValue) {
  EXPECT_THAT([] { settings_of(import_config("numParamBits = 20")); },
              fails_saying("import.txt, line 2: numParamBits must be from 4 to 16"));
  EXPECT_THAT([] { pictures_of(import_config("inDataNorm = 1\ninScale = 0,017")); },
              fails_saying("line 3: inScale"));
}

TEST(TidlConfig, WideWeightsAndFeaturesRaiseEachOther) {
  EXPECT_EQ(settings_of(import_config("numParamBits = 10")).feature_bits, 16);
  EXPECT_EQ(settings_of(import_config("numFeatureBits = 16")).weight_bits, 12);
  EXPECT_EQ(settings_of(import_config("numParamBits = 6")).feature_bits, 8);
}

TEST(TidlConfig, PathsStartFromItsFolderAndNowhereElse) {
  const testing::ScratchFolder folder;
  const std::string list = folder.write("list.txt", "a.png\n");
  const Manifest frames = frames_of({folder.path("infer.txt"), R"(inData = .\list.txt)"});
  EXPECT_EQ(frames.path, folder.path("./list.txt"));
  EXPECT_EQ(frames.layout.most, 1);
  EXPECT_EQ(frames_of({"elsewhere/infer.txt", "inData = " + list}).path, list);
  EXPECT_THAT(
      [&] {
        frames_of({folder.path("infer.txt"), R"(inData = C:\work\list.txt)"});
      },
      fails_saying("line 1: inData must be a file that exists"));
}

TEST(TidlConfig, IsNotAListOfFiles) {
  EXPECT_TRUE(is_config("inputNetFile=a.onnx"));
  EXPECT_FALSE(is_config("inData/a.png 3\nb=c.png 4\n"));
}

RC_GTEST_PROP(TidlConfig, AnyTextParses, (const std::string& text)) {
  size_t last = 0;
  for (const ConfigLine& line : parse_config(text)) {
    RC_ASSERT(line.number > last);
    last = line.number;
  }
}

}  // namespace
}  // namespace plumb::tidl
