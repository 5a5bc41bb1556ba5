#pragma once

// Removes temporary files when a signal ends the process. plumb uses no signal handler for this: a
// library must not install one, and SIGKILL cannot be caught.

#include <sys/types.h>

#include <csignal>
#include <string>

namespace plumb {

/// Blocks asynchronous signals for as long as it lives. Threads that start meanwhile keep them
/// blocked, so that a single thread can defer them for the whole process.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

 private:
  sigset_t earlier_{};
};

/// A helper process that removes a file or folder if this process dies, however it dies. Destroying
/// the object stops the helper, and removes nothing. Without /bin/sh, there is no helper.
class Cleanup {
 public:
  explicit Cleanup(const std::string& path);
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;
  ~Cleanup();

  /// Sets a process group for the helper to kill first, replacing any earlier one. 0 is none.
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

  /// For a child that works here, call `cleanup().watch_group(child)`, and pass 0 once it has
  /// ended.
  const Cleanup& cleanup() const { return cleanup_; }

 private:
  explicit TemporaryFolder(const HeldSignals& held);

  std::string path_;
  Cleanup cleanup_;
};

}  // namespace plumb
