#include "kernels/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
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

class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : shares_(static_cast<size_t>(threads)) {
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
    work(0);
    // Closing the loop means that a worker that was slow to wake need not be waited for.
    phase_.fetch_add(1);
    while (!spin_on([&] { return working_.load() == 0; })) {
    }
    const std::exception_ptr error = std::exchange(error_, nullptr);
    busy_.store(false, std::memory_order_release);
    if (error) {
      std::rethrow_exception(error);
    }
    return true;
  }

 private:
  static bool is_open(uint64_t phase) { return phase % 2 == 1; }

  void advance_phase() {
    phase_.fetch_add(1);
    if (sleeping_.load() > 0) {
      const std::lock_guard lock(mutex_);
      wake_.notify_all();
    }
  }

  void stop() {
    stopping_.store(true);
    advance_phase();
    for (std::thread& thread : threads_) {
      thread.join();
    }
  }

  uint64_t await_phase_after(uint64_t seen) {
    const auto changed = [&] { return phase_.load() != seen; };
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!spin_on(changed)) {
      if (std::chrono::steady_clock::now() > deadline) {
        std::unique_lock lock(mutex_);
        sleeping_.fetch_add(1);
        wake_.wait(lock, changed);
        sleeping_.fetch_sub(1);
      }
    }
    return phase_.load();
  }

  void serve(int thread) {
    for (uint64_t phase = await_phase_after(0); !stopping_.load();
         phase = await_phase_after(phase)) {
      if (is_open(phase)) {
        working_.fetch_add(1);
        if (phase_.load() == phase) {
          work(thread);
        }
        working_.fetch_sub(1);
      }
    }
  }

  void work(int thread) {
    try {
      for (size_t i = 0; i < shares_.size(); ++i) {
        Share& share = shares_[(static_cast<size_t>(thread) + i) % shares_.size()];
        while (const std::optional<int64_t> index = share.take(i == 0)) {
          call_(closure_, *index, thread);
        }
      }
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!error_) {
        error_ = std::current_exception();
      }
    }
  }

  std::vector<Share> shares_;
  const void* closure_ = nullptr;
  Call call_ = nullptr;
  std::exception_ptr error_;

  std::atomic<uint64_t> phase_{0};  // odd while a loop is open to workers
  std::atomic<int> working_{0};
  std::atomic<int> sleeping_{0};
  std::atomic<bool> busy_{false};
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
  if (count > 1 && workers_ && workers_->try_run(count, closure, call)) {
    return;
  }
  for (int64_t index = 0; index < count; ++index) {
    call(closure, index, 0);
  }
}

}  // namespace plumb
