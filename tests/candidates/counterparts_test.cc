#include "candidates/counterparts.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace plumb {
namespace {

using ::testing::ElementsAre;
using NameList = std::vector<std::string>;

TEST(MatchNames, AnExactNameWinsOverAMangledOne) {
  EXPECT_THAT(
      match_names(NameList{"a/b", "a_b", "Head.0", "lost"}, NameList{"a_b", "head_0", "a.b"}),
      ElementsAre(2, 0, 1, kNone));
}

TEST(MatchNames, NamesWithoutAPlainFormMatchOnlyExactly) {
  EXPECT_THAT(match_names(NameList{"猫", "犬"}, NameList{"鳥", "犬"}), ElementsAre(kNone, 1));
}

TEST(FindCounterparts, TheRestArePairedInOrderOnlyIfTheListsAreEquallyLong) {
  EXPECT_THAT(find_counterparts(NameList{"x", "b", "y"}, NameList{"b", "p", "q"}),
              ElementsAre(1, 0, 2));
  EXPECT_THAT(find_counterparts(NameList{"x", "b"}, NameList{"b", "p", "q"}),
              ElementsAre(kNone, 0));
}

}  // namespace
}  // namespace plumb
