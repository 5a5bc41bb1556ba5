#include "support/signals.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "support/error.h"

namespace plumb {
namespace {

// Its input ends when the process that holds the other end does.
constexpr const char* kCleanupScript = R"(
  trap '' HUP INT TERM
  group=0
  while read -r line; do group=$line; done
  [ "$group" -le 1 ] || kill -s KILL -- "-$group" 2>/dev/null
  command -p rm -rf -- "$1")";

/// In a process group of its own, which Ctrl-C does not reach. Returns 0 on failure.
pid_t start_cleanup(const std::string& path, int input) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  const std::array<const char*, 6> words = {"sh", "-c", kCleanupScript, "plumb", path.c_str()};
  std::array<char*, 1> environment = {nullptr};
  pid_t process = 0;
  const int failure = posix_spawn(&process, "/bin/sh", &actions, &attributes,
                                  const_cast<char* const*>(words.data()), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return failure == 0 ? process : 0;
}

std::string make_temporary_folder() {
  const char* chosen = std::getenv("TMPDIR");
  const std::string parent = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  std::string path = std::filesystem::absolute(parent + "/plumb-XXXXXX").string();
  if (::mkdtemp(path.data()) == nullptr) {
    fail(ErrorKind::Io, "cannot make a temporary folder in {}: {}; set TMPDIR to another", parent,
         std::generic_category().message(errno));
  }
  return path;
}

}  // namespace

HeldSignals::HeldSignals() {
  sigset_t held;
  sigemptyset(&held);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    sigaddset(&held, number);
  }
  pthread_sigmask(SIG_BLOCK, &held, &earlier_);
}

HeldSignals::~HeldSignals() {
  pthread_sigmask(SIG_SETMASK, &earlier_, nullptr);
}

Cleanup::Cleanup(const std::string& path) {
  // Unlike a pipe, a socket can be written without the risk of SIGPIPE.
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0) {
    socket_ = ends[0];
    process_ = start_cleanup(path, ends[1]);
    ::close(ends[1]);
  }
}

Cleanup::~Cleanup() {
  if (process_ > 0) {
    ::kill(process_, SIGKILL);
    while (::waitpid(process_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  if (socket_ >= 0) {
    ::close(socket_);
  }
}

void Cleanup::watch_group(pid_t group) const {
  const std::string line = fmt::format("{}\n", group);
  ::send(socket_, line.data(), line.size(), MSG_NOSIGNAL);
}

// No signal comes between making the folder and starting its cleanup process.
TemporaryFolder::TemporaryFolder() : TemporaryFolder(HeldSignals()) {}

TemporaryFolder::TemporaryFolder(const HeldSignals& /*held*/)
    : path_(make_temporary_folder()), cleanup_(path_) {}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace plumb
