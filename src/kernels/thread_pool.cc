#include "kernels/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#ifdef __linux__
#include <sched.h>
#endif

#include "support/error.h"
#include "support/signals.h"

namespace plumb {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(500);
constexpr auto kNapTime = std::chrono::microseconds(50);
constexpr int kSpinsPerYield = 256;

void relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Whether `ready` came true within a short burst of spinning. It yields at the end, in case the
/// thread that would make it true is waiting for this processor.
template <typename Condition>
bool spin_on(const Condition& ready) {
  for (int i = 0; i < kSpinsPerYield; ++i) {
    if (ready()) {
      return true;
    }
    relax();
  }
  std::this_thread::yield();
  return false;
}

/// One thread's indices. It takes them from the front; threads that have finished theirs take from
/// the back.
class alignas(64) Share {
 public:
  void assign(uint64_t begin, uint64_t end) {
    range_.store(begin << 32U | end, std::memory_order_relaxed);
  }

  std::optional<int64_t> take(bool from_front) {
    uint64_t range = range_.load(std::memory_order_relaxed);
    while (true) {
      const uint64_t begin = range >> 32U;
      const uint64_t end = range & 0xFFFFFFFFU;
      if (begin == end) {
        return std::nullopt;
      }
      const uint64_t rest = from_front ? range + (uint64_t{1} << 32U) : range - 1;
      if (range_.compare_exchange_weak(range, rest, std::memory_order_relaxed)) {
        return static_cast<int64_t>(from_front ? begin : end - 1);
      }
    }
  }

 private:
  std::atomic<uint64_t> range_{0};
};

}  // namespace

/// One loop at a time, which other threads may join while it is open.
class ThreadPool::Loop {
 public:
  explicit Loop(int threads) : shares_(static_cast<size_t>(threads)) {}

  /// It changes whenever a loop opens or closes.
  uint64_t phase() const { return phase_.load(); }
  void advance_phase() { phase_.fetch_add(1); }

  /// False, with nothing done, if another loop is running. `announce` is called once it is open.
  template <typename Announce>
  bool try_run(int64_t count, const void* closure, Call call, int thread,
               const Announce& announce) {
    if (busy_.exchange(true, std::memory_order_acquire)) {
      return false;
    }
    closure_ = closure;
    call_ = call;
    const auto total = static_cast<uint64_t>(count);
    for (size_t i = 0; i < shares_.size(); ++i) {
      shares_[i].assign(total * i / shares_.size(), total * (i + 1) / shares_.size());
    }
    advance_phase();
    announce();
    work(thread);
    // Closing the loop means that a worker that was slow to wake need not be waited for.
    advance_phase();
    while (!spin_on([&] { return working_.load() == 0; })) {
    }
    const std::exception_ptr error = std::exchange(error_, nullptr);
    busy_.store(false, std::memory_order_release);
    if (error) {
      std::rethrow_exception(error);
    }
    return true;
  }

  /// Takes part in the loop that opened with this phase, if there is one and it is still open.
  void join(uint64_t phase, int thread) {
    if (phase % 2 == 1) {
      working_.fetch_add(1);
      if (phase_.load() == phase) {
        work(thread);
      }
      working_.fetch_sub(1);
    }
  }

 private:
  void work(int thread) {
    try {
      for (size_t i = 0; i < shares_.size(); ++i) {
        Share& share = shares_[(static_cast<size_t>(thread) + i) % shares_.size()];
        while (const std::optional<int64_t> index = share.take(i == 0)) {
          call_(closure_, *index, thread);
        }
      }
    } catch (...) {
      const std::lock_guard lock(error_mutex_);
      if (!error_) {
        error_ = std::current_exception();
      }
    }
  }

  std::vector<Share> shares_;
  const void* closure_ = nullptr;
  Call call_ = nullptr;
  std::exception_ptr error_;

  std::atomic<uint64_t> phase_{0};  // odd while a loop is open
  std::atomic<int> working_{0};
  std::atomic<bool> busy_{false};
  std::mutex error_mutex_;
};

/// A task of `run_side_by_side`. Its loops are shared with the threads that have come to help.
class ThreadPool::LongTask {
 public:
  explicit LongTask(const ThreadPool& pool) : pool_(pool), loop_(pool.threads()) {}

  /// The task that the calling thread is running, or null. Kernels know only the pool.
  static LongTask*& current() {
    thread_local LongTask* task = nullptr;
    return task;
  }

  void run(const std::function<void()>& task, int thread) {
    thread_ = thread;
    LongTask* const outer = std::exchange(current(), this);
    try {
      task();
    } catch (...) {
      error_ = std::current_exception();
    }
    current() = outer;
    is_done_.store(true);
  }

  /// False, with nothing done, if the loop is another pool's or no thread is there to share it.
  bool try_run_loop(const ThreadPool& pool, int64_t count, const void* closure, Call call) {
    return &pool == &pool_ && has_help_.load() &&
           loop_.try_run(count, closure, call, thread_, [] {});
  }

  void help_until_done(int thread) {
    has_help_.store(true);
    for (uint64_t seen = 0; !is_done_.load();) {
      const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
      while (!spin_on([&] { return loop_.phase() != seen || is_done_.load(); })) {
        if (std::chrono::steady_clock::now() > deadline) {
          std::this_thread::sleep_for(kNapTime);
        }
      }
      seen = loop_.phase();
      loop_.join(seen, thread);
    }
  }

  void rethrow() const {
    if (error_) {
      std::rethrow_exception(error_);
    }
  }

 private:
  const ThreadPool& pool_;
  Loop loop_;
  int thread_ = 0;
  std::exception_ptr error_;
  std::atomic<bool> has_help_{false};
  std::atomic<bool> is_done_{false};
};

class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : loop_(threads) {
    const HeldSignals held;  // The workers keep this, and so leave signals to the caller.
    try {
      for (int thread = 1; thread < threads; ++thread) {
        threads_.emplace_back([this, thread] { serve(thread); });
      }
    } catch (const std::system_error& error) {
      stop();
      fail(ErrorKind::Limit, "cannot start {} threads ({}); ask for fewer", threads, error.what());
    }
  }

  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop(); }

  /// False, with nothing done, if another loop is running.
  bool try_run(int64_t count, const void* closure, Call call) {
    return loop_.try_run(count, closure, call, 0, [this] { wake(); });
  }

 private:
  void wake() {
    if (sleeping_.load() > 0) {
      const std::lock_guard lock(mutex_);
      wake_.notify_all();
    }
  }

  void stop() {
    stopping_.store(true);
    loop_.advance_phase();
    wake();
    for (std::thread& thread : threads_) {
      thread.join();
    }
  }

  uint64_t await_phase_after(uint64_t seen) {
    const auto changed = [&] { return loop_.phase() != seen; };
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!spin_on(changed)) {
      if (std::chrono::steady_clock::now() > deadline) {
        std::unique_lock lock(mutex_);
        sleeping_.fetch_add(1);
        wake_.wait(lock, changed);
        sleeping_.fetch_sub(1);
      }
    }
    return loop_.phase();
  }

  void serve(int thread) {
    for (uint64_t phase = await_phase_after(0); !stopping_.load();
         phase = await_phase_after(phase)) {
      loop_.join(phase, thread);
    }
  }

  Loop loop_;
  std::atomic<int> sleeping_{0};
  std::atomic<bool> stopping_{false};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> threads_;
};

ThreadPool::ThreadPool(int threads) : threads_(threads) {
  if (threads < 1 || threads > kMaxThreads) {
    fail(ErrorKind::Usage, "the number of threads must be from 1 to {}, not {}", kMaxThreads,
         threads);
  }
  if (threads > 1) {
    workers_ = std::make_unique<Workers>(threads);
  }
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::default_threads() {
  auto count = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    count = CPU_COUNT(&allowed);
  }
#endif
  return std::clamp(count, 1, kMaxThreads);
}

void ThreadPool::run(int64_t count, const void* closure, Call call) {
  if (count > 1 && workers_) {
    LongTask* const task = LongTask::current();
    if ((task != nullptr && task->try_run_loop(*this, count, closure, call)) ||
        workers_->try_run(count, closure, call)) {
      return;
    }
  }
  for (int64_t index = 0; index < count; ++index) {
    call(closure, index, 0);
  }
}

void ThreadPool::run_side_by_side(size_t count, const std::function<void(size_t)>& task) {
  if (count == 1) {
    task(0);
    return;
  }
  std::deque<LongTask> tasks;
  while (tasks.size() < count) {
    tasks.emplace_back(*this);
  }
  std::atomic<size_t> next = 0;
  parallel_for(threads_, [&](int64_t /*index*/, int thread) {
    for (size_t index = next++; index < count; index = next++) {
      tasks[index].run([&] { task(index); }, thread);
    }
    for (size_t i = 0; i < count; ++i) {
      tasks[(static_cast<size_t>(thread) + i) % count].help_until_done(thread);
    }
  });
  for (const LongTask& each : tasks) {
    each.rethrow();
  }
}

}  // namespace plumb
