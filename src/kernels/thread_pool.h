#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace plumb {

/// Threads that spin briefly between loops, so that one layer follows another without a system
/// call, and then sleep.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 1024;

  /// `threads` counts the caller. Fails unless it is from 1 to kMaxThreads.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// The number of processors on which this process may run.
  static int default_threads();

  int threads() const { return threads_; }

  /// Calls `task(index, thread)` for each index below `count`, which is below 2^32, and returns
  /// when all are done. No two calls of one loop run at once with the same `thread`, which is below
  /// `threads()`. Each thread starts on its own run of indices, so successive loops over the same
  /// data find it in the same cache. The first exception is rethrown here.
  ///
  /// If the pool is busy, as it is inside such a task, the caller runs the whole loop itself.
  template <typename Task>
  void parallel_for(int64_t count, const Task& task) {
    run(count, &task, [](const void* closure, int64_t index, int thread) {
      (*static_cast<const Task*>(closure))(index, thread);
    });
  }

  /// Calls `task(index)` for each index below `count`, for a few long tasks that run loops of their
  /// own on this pool. A thread that has no task, or has finished, joins the others' loops. All
  /// tasks are run, and then the exception of the first that failed is rethrown.
  void run_side_by_side(size_t count, const std::function<void(size_t index)>& task);

 private:
  using Call = void (*)(const void* closure, int64_t index, int thread);
  class Loop;
  class LongTask;
  class Workers;

  void run(int64_t count, const void* closure, Call call);

  int threads_;
  std::unique_ptr<Workers> workers_;
};

}  // namespace plumb
