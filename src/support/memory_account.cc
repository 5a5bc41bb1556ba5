#include "support/memory_account.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "support/limits.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace plumb {
namespace {

/// One part in so many of a limit is left for what is not charged, such as graphs and plans.
constexpr int64_t kReserveParts = 16;

/// The resident size is read each time that one part in so many has been charged.
constexpr int64_t kReadingParts = 128;

/// Caches are given up until one part in so many is free, so that it is not done at every turn.
constexpr int64_t kSlackParts = 32;

/// Scrambles the order of cached objects: its multiples all differ, and are spread evenly.
constexpr uint64_t kGoldenStep = 0x9E3779B97F4A7C15;

/// 0 where the system does not tell, and under a sanitizer, whose own memory would count.
int64_t resident_bytes() {
#ifdef __has_feature
#if __has_feature(address_sanitizer)
  return 0;
#endif
#endif
  int64_t pages = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident;
  return resident * ::sysconf(_SC_PAGESIZE);
}

}  // namespace

MemoryAccount::MemoryAccount(int64_t limit, Counted counted)
    : limit_(std::max(limit, MemoryScope::kSmallestLimit)),
      usable_(limit_ - limit_ / kReserveParts),
      is_process_(counted == Counted::Process) {}

void MemoryAccount::charge(int64_t bytes, bool is_taken) {
  const int64_t charged = charged_ += bytes;
  const bool may_be_full = is_process_
                               ? charged > usable_ || (unseen_ += bytes) > limit_ / kReadingParts
                               : charged + freed_ > usable_;
  if (!may_be_full) {
    return;
  }
  try {
    fit(is_taken ? 0 : bytes);
  } catch (...) {
    charged_ -= bytes;
    throw;
  }
}

void MemoryAccount::refund(int64_t bytes, bool is_freed) {
  charged_ -= bytes;
  freed_ += is_freed ? bytes : 0;
}

int64_t MemoryAccount::footprint(int64_t untaken) const {
  return is_process_ ? std::max(charged_.load(), resident_bytes() + untaken) : charged_ + freed_;
}

void MemoryAccount::fit(int64_t untaken) {
  unseen_ = 0;
  if (footprint(untaken) <= usable_) {
    return;
  }
  trim();
  const int64_t slack = limit_ / kSlackParts;
  int64_t needed = footprint(untaken);
  while (needed > usable_ - slack && evict(needed - usable_ + 2 * slack)) {
    trim();
    needed = footprint(untaken);
  }
  if (needed > usable_) {
    throw OutOfMemory(fmt::format("the job would go over the limit of {}; <<max-memory>> raises it",
                                  readable_size(limit_)));
  }
}

/// Has the allocator hand what was freed back to the system.
void MemoryAccount::trim() {
  freed_ = 0;
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

std::shared_ptr<const void> MemoryAccount::retain(std::shared_ptr<const void> object,
                                                  Remaking cost) {
  std::unique_lock lock(mutex_);
  const uint64_t key = last_key_ += kGoldenStep;
  rings_.at(static_cast<size_t>(cost)).objects.emplace(key, std::move(object));
  lock.unlock();
  return {nullptr,
          [self = shared_from_this(), cost, key](std::nullptr_t) { self->take(cost, key); }};
}

bool MemoryAccount::evict(int64_t bytes) {
  bool has_evicted = false;
  for (const int64_t goal = charged_ - bytes; charged_ > goal && take_idle() != nullptr;) {
    has_evicted = true;
  }
  return has_evicted;
}

// These two hand the object out so that it dies without the lock: it may hold cached ones itself.

std::shared_ptr<const void> MemoryAccount::take_idle() {
  const std::lock_guard lock(mutex_);
  for (Ring& ring : rings_) {
    auto next = ring.objects.upper_bound(ring.hand);
    for (size_t left = ring.objects.size(); left > 0; --left, ++next) {
      next = next == ring.objects.end() ? ring.objects.begin() : next;
      if (next->second.use_count() == 1) {
        ring.hand = next->first;
        return std::move(ring.objects.extract(next).mapped());
      }
    }
  }
  return nullptr;
}

std::shared_ptr<const void> MemoryAccount::take(Remaking cost, uint64_t key) {
  const std::lock_guard lock(mutex_);
  const auto entry = rings_.at(static_cast<size_t>(cost)).objects.extract(key);
  return entry ? std::move(entry.mapped()) : nullptr;
}

}  // namespace plumb
