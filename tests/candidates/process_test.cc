#include "candidates/process.h"

#include <gmock/gmock.h>

#include "support/signals.h"

namespace plumb {
namespace {

using ::testing::ElementsAre;

TEST(SplitCommand, FollowsTheQuotesOfAShellButExpandsNothing) {
  EXPECT_THAT(split_command(R"( run  'a "b'"c \" \d" e\ f '' $HOME *;)"),
              ElementsAre("run", R"(a "bc " \d)", "e f", "", "$HOME", "*;"));
}

TEST(RunProcess, TellsHowItEndedAndWhatItSaid) {
  const TemporaryFolder scratch;
  const auto shell = [&](const std::string& script) {
    return run_process({{"sh", "-c", script}, {"WORD=out"}, "", 60}, scratch);
  };
  const ProcessExit refused = shell("echo $WORD; echo err >&2; exit 3");
  EXPECT_EQ(refused.describe(), "gave up with exit status 3");
  EXPECT_EQ(refused.output, "out\nerr\n");
  EXPECT_EQ(shell("kill -KILL $$").describe(), "crashed (Killed)");
  EXPECT_TRUE(shell("cat").succeeded());
}

}  // namespace
}  // namespace plumb
