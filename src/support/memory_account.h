#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "support/cached.h"
#include "support/memory.h"

namespace plumb {

/// The memory charged to one job, and its evictable caches. Safe to use from many threads.
class MemoryAccount : public std::enable_shared_from_this<MemoryAccount> {
 public:
  MemoryAccount(int64_t limit, Counted counted);

  /// Evicts cached objects until the bytes fit, or else fails and charges nothing. `is_taken` says
  /// that the bytes are already allocated.
  void charge(int64_t bytes, bool is_taken);
  void refund(int64_t bytes, bool is_freed = true);

  /// Whether new memory should be touched at once, so that the resident size shows it.
  bool is_watching_closely() const { return is_process_ && charged_ > usable_ / 2; }

  /// How many times what is charged now would fit within the limit.
  int64_t times_fitting() const { return usable_ / std::max<int64_t>(charged_, 1); }

  /// See `plumb::retain`.
  std::shared_ptr<const void> retain(std::shared_ptr<const void> object, Remaking cost);

  /// Evicts cached objects until `bytes` have been refunded. False if there were none.
  bool evict(int64_t bytes);

 private:
  /// Clock-style eviction over objects in scrambled order. Weights are read cyclically, so LRU
  /// would evict each just before it is needed.
  struct Ring {
    std::map<uint64_t, std::shared_ptr<const void>> objects;
    uint64_t hand = 0;
  };

  int64_t footprint(int64_t untaken) const;
  void fit(int64_t untaken);
  void trim();
  std::shared_ptr<const void> take_idle();
  std::shared_ptr<const void> take(Remaking cost, uint64_t key);

  int64_t limit_;
  int64_t usable_;
  bool is_process_;
  std::atomic<int64_t> charged_ = 0;
  std::atomic<int64_t> freed_ = 0;   // since the last trim, so the allocator may still hold it
  std::atomic<int64_t> unseen_ = 0;  // charged since the resident size was last read

  std::mutex mutex_;
  std::array<Ring, 2> rings_;  // by cost
  uint64_t last_key_ = 0;
};

}  // namespace plumb
