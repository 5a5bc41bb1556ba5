#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cmath>
#include <csignal>
#include <limits>

#include "helpers/expect_error.h"
#include "helpers/scratch_folder.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb {
namespace {

using testing::fails_saying;
using testing::ScratchFolder;

std::string content_of(const std::string& path) {
  return std::string(MappedFile(path).text());
}

TEST(Error, GainsItsPlacesAndKeepsItsKind) {
  try {
    within("model.onnx", [] { within("node 'a'", [] { fail(ErrorKind::Limit, "{} axes", 17); }); });
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "model.onnx: node 'a': 17 axes");
    EXPECT_EQ(error.kind(), ErrorKind::Limit);
  }
}

TEST(Text, ListsAndCounts) {
  const std::vector<std::string> items = {"a", "b", "c"};
  EXPECT_EQ(listed(items), "a, b and c");
  EXPECT_EQ(listed(items, 2), "a, b and 1 more");
  EXPECT_EQ(listed(std::span(items).first(1)), "a");
  EXPECT_EQ(listed({}), "");
  EXPECT_EQ(counted(1, "node"), "1 node");
  EXPECT_EQ(counted(1200, "node"), "1,200 nodes");
}

TEST(Text, WritesNumbersAsPeopleDo) {
  EXPECT_EQ(with_commas(-999), "-999");
  EXPECT_EQ(with_commas(std::numeric_limits<int64_t>::min()), "-9,223,372,036,854,775,808");
  EXPECT_EQ(readable(13.44), "13.4");
  EXPECT_EQ(readable(999.7), "1,000");
  EXPECT_EQ(readable(-65504), "-65,504");
  EXPECT_EQ(readable(1e-12), "1e-12");
  EXPECT_EQ(readable(-HUGE_VAL), "-inf");
  EXPECT_EQ(readable(std::nan("")), "NaN");
}

TEST(Text, QuotesOnlyWhatAShellWouldMisread) {
  EXPECT_EQ(shell_word("x=photos/cat-1.jpg"), "x=photos/cat-1.jpg");
  EXPECT_EQ(shell_word(""), "''");
  EXPECT_EQ(shell_word("$HOME *"), "'$HOME *'");
  EXPECT_EQ(shell_word("it's"), R"('it'\''s')");
}

TEST(Text, SplitsReplacesAndTrims) {
  EXPECT_EQ(split(" a,,b c ", " ,"), (std::vector<std::string>{"a", "b", "c"}));
  EXPECT_TRUE(split(",", ",").empty());
  EXPECT_EQ(replaced("a.b.", ".", ".."), "a..b..");
  EXPECT_EQ(replaced("ab", "", "x"), "ab");
  EXPECT_EQ(trimmed("\t a b\r\n"), "a b");
  EXPECT_EQ(trimmed("  "), "");
}

TEST(Text, GlobsHaveOnlyStarsAndQuestionMarks) {
  EXPECT_TRUE(glob_matches("*conv?", "/.a/conv1"));
  EXPECT_FALSE(glob_matches("conv?", "conv12"));
  EXPECT_TRUE(glob_matches("a[0]*", "a[0]/Relu"));
  EXPECT_FALSE(glob_matches("a[0]", "a0"));
  EXPECT_TRUE(glob_matches(R"(a\*\)", R"(a\b\)"));
  EXPECT_FALSE(glob_matches(R"(a\*)", "a*"));
  // This would not end if each star were tried at each place.
  EXPECT_FALSE(
      glob_matches(replaced(std::string(40, 'a'), "a", "*a") + "b", std::string(200, 'a')));
}

TEST(MappedFile, ReadsOnlyRegularFiles) {
  const ScratchFolder folder;
  EXPECT_EQ(content_of(folder.write("full", "text")), "text");
  EXPECT_EQ(content_of(folder.write("empty", "")), "");
  ASSERT_EQ(::mkfifo(folder.path("pipe").c_str(), 0600), 0);
  EXPECT_THAT([&] { content_of(folder.path("pipe")); }, fails_saying("found a device or pipe"));
  EXPECT_THAT([&] { content_of(folder.path()); }, fails_saying("found a folder"));
  EXPECT_THAT([&] { content_of(folder.path("gone")); }, fails_saying("gone: No such file"));
}

TEST(AtomicFile, LeavesNoTraceUnlessCommitted) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  {
    AtomicFile file(path);
    file.write("new");
  }
  EXPECT_EQ(content_of(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(AtomicFile, LeavesNoTraceIfTheProcessIsKilled) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  const auto die_while_writing = [&](int signal) {
    AtomicFile file(path);
    file.write("new");
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  };
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    EXPECT_EXIT(die_while_writing(signal), ::testing::KilledBySignal(signal), "");
    EXPECT_EQ(content_of(path), "old");
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  }
}

TEST(AtomicFile, TakesTheLongestNameThatAFileMayHave) {
  const ScratchFolder folder;
  EXPECT_EQ(content_of(folder.write(std::string(255, 'n'), "text")), "text");
  EXPECT_THAT([&] { folder.write(std::string(256, 'n'), ""); }, fails_saying("name too long"));
}

TEST(AtomicFile, WritesThroughALinkAndKeepsAPrivateFilePrivate) {
  namespace fs = std::filesystem;
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  const fs::perms is_private = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, is_private);
  fs::create_symlink(path, folder.path("link"));

  write_file(folder.path("link"), "new");
  EXPECT_EQ(content_of(path), "new");
  EXPECT_TRUE(fs::is_symlink(folder.path("link")));
  EXPECT_EQ(fs::status(path).permissions(), is_private);
}

TEST(AtomicFile, NamesThePathThatItCannotWrite) {
  const ScratchFolder folder;
  EXPECT_THAT([&] { folder.write("missing/file", ""); }, fails_saying("missing/file: No such"));
}

}  // namespace
}  // namespace plumb
