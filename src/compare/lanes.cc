#include "compare/lanes.h"

#include <algorithm>
#include <exception>
#include <new>
#include <utility>
#include <vector>

#include "support/memory_account.h"

namespace plumb {
namespace {

/// Each lane holds its own tensors. Further threads share the lanes' layers instead.
constexpr int64_t kMostLanes = 4;

/// Called after the first sample. A lane needs no more than all that the job then holds, and half
/// of the limit is left alone, so that lanes do not push the weights out.
size_t affordable_lanes(const ThreadPool& pool) {
  const std::shared_ptr<MemoryAccount> account = MemoryScope::account();
  const int64_t fitting = account ? account->times_fitting() / 2 : kMostLanes;
  return static_cast<size_t>(
      std::clamp<int64_t>(std::min<int64_t>(fitting, pool.threads()), 1, kMostLanes));
}

std::exception_ptr error_of(const std::function<void()>& step) {
  try {
    step();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

bool is_out_of_memory(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::bad_alloc&) {
    return true;
  } catch (...) {
    return false;
  }
}

class LaneRunner {
 public:
  LaneRunner(std::span<const size_t> samples, ThreadPool& pool, const LaneWork& work)
      : left_(samples), pool_(pool), work_(work) {}

  /// The first sample runs alone, so that the weights are packed only once.
  void run() && {
    if (left_.empty() || !run_batch(1)) {
      return;
    }
    width_ = work_.allows_several ? affordable_lanes(pool_) : 1;
    while (!left_.empty() && run_batch(std::min(width_, left_.size()))) {
    }
  }

 private:
  /// Returns whether to go on.
  bool run_batch(size_t count) {
    announce_once();
    const std::vector<std::exception_ptr> errors = load_and_run(count);
    for (size_t i = 0; i < count; ++i) {
      announce_once();
      if (errors[i] && (lanes_.size() == 1 || !is_out_of_memory(errors[i]))) {
        std::rethrow_exception(errors[i]);
      }
      // The sample may only have lacked the memory that other lanes held, so it is tried alone.
      if (errors[i]) {
        lanes_.clear();
        width_ = 1;
        return true;
      }
      if (!lanes_[i]->finish()) {
        return false;
      }
      left_ = left_.subspan(1);
      is_announced_ = false;
    }
    return true;
  }

  std::vector<std::exception_ptr> load_and_run(size_t count) {
    while (lanes_.size() < count) {
      lanes_.push_back(work_.make_lane());
    }
    std::vector<std::exception_ptr> errors;
    for (size_t i = 0; i < count; ++i) {
      errors.push_back(error_of([&] { lanes_[i]->load(left_[i]); }));
    }
    const std::shared_ptr<MemoryAccount> account = MemoryScope::account();
    pool_.run_side_by_side(count, [&](size_t i) {
      const MemoryScope scope(account);
      if (!errors[i]) {
        errors[i] = error_of([&] { lanes_[i]->run(); });
      }
    });
    return errors;
  }

  void announce_once() {
    if (!std::exchange(is_announced_, true)) {
      work_.announce();
    }
  }

  std::span<const size_t> left_;
  ThreadPool& pool_;
  const LaneWork& work_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  size_t width_ = 1;
  bool is_announced_ = false;  // the first sample that is left
};

}  // namespace

void run_in_lanes(std::span<const size_t> samples, ThreadPool& pool, const LaneWork& work) {
  LaneRunner(samples, pool, work).run();
}

}  // namespace plumb
