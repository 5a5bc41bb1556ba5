#include "support/signals.h"

#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "helpers/scratch_folder.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

/// Runs `action` in a child, and returns once it and all that it has started have ended.
template <typename Action>
void run_to_the_last_process(const Action& action) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const pid_t child = ::fork();
  if (child == 0) {
    action();
    ::_exit(0);
  }
  ::close(ends[1]);
  char byte = 0;
  EXPECT_EQ(::read(ends[0], &byte, 1), 0);
  ::close(ends[0]);
  ::waitpid(child, nullptr, 0);
}

/// In a process group of its own.
pid_t start_slow_writer(const std::string& path) {
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const std::array<const char*, 5> words = {"sh", "-c", "sleep 30; : > \"$0\"", path.c_str()};
  pid_t process = 0;
  posix_spawnp(&process, "sh", nullptr, &attributes, const_cast<char* const*>(words.data()),
               environ);
  posix_spawnattr_destroy(&attributes);
  return process;
}

TEST(TemporaryFolder, GoesWithTheObject) {
  std::string path;
  {
    const TemporaryFolder folder;
    path = folder.path();
    write_file(path + "/file", "text");
  }
  EXPECT_FALSE(fs::exists(path));
}

TEST(TemporaryFolder, GoesWithAKilledProcessAndTakesItsWorkerAlong) {
  const testing::ScratchFolder scratch;
  const std::string parent = scratch.path("it's $odd");
  fs::create_directory(parent);
  run_to_the_last_process([&] {
    ::setenv("TMPDIR", parent.c_str(), 1);
    const TemporaryFolder folder;
    write_file(folder.path() + "/file", "text");
    folder.cleanup().watch_group(start_slow_writer(parent + "/survivor"));
    std::raise(SIGKILL);
  });
  EXPECT_TRUE(fs::is_empty(parent));
}

TEST(Cleanup, RemovesNothingOnceDismissed) {
  const testing::ScratchFolder scratch;
  const std::string path = scratch.write("file", "text");
  run_to_the_last_process([&] { const Cleanup cleanup(path); });
  EXPECT_TRUE(fs::exists(path));
}

TEST(HeldSignals, DelaysASignalAndDoesNotLoseIt) {
  const auto work = [] {
    const HeldSignals held;
    std::raise(SIGTERM);
    std::fputs("finished", stderr);
  };
  EXPECT_EXIT(work(), ::testing::KilledBySignal(SIGTERM), "finished");
}

}  // namespace
}  // namespace plumb
