#pragma once

// Leaving nothing behind when a signal ends the process. plumb installs no handler for that: a
// library must not, and none would hear SIGKILL.

#include <sys/types.h>

#include <csignal>
#include <string>

namespace plumb {

/// Makes signals from outside wait for as long as it lives. Threads that are started meanwhile
/// never take one, so that a single thread can hold them off for the whole process.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

 private:
  sigset_t earlier_{};
};

/// A small process that removes a file or folder if this one dies first, however it dies.
/// Destroying the object dismisses it, and removes nothing. Without /bin/sh, there is none.
class Cleanup {
 public:
  explicit Cleanup(const std::string& path);
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;
  ~Cleanup();

  /// A process group to kill before that, in place of the last. 0 is none.
  void watch_group(pid_t group) const;

 private:
  int socket_ = -1;
  pid_t process_ = 0;
};

/// A private folder under $TMPDIR, which goes with the object or with the process.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

  /// For a child that works here: `cleanup process().watch_group(child)`, and 0 once it has ended.
  const Cleanup& cleanup() const { return cleanup_; }

 private:
  explicit TemporaryFolder(const HeldSignals& held);

  std::string path_;
  Cleanup cleanup_;
};

}  // namespace plumb
