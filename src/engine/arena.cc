#include "engine/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "support/memory.h"

namespace plumb {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20U;

size_t in_whole_lines(size_t bytes) {
  return (std::max<size_t>(bytes, 1) + kCacheLine - 1) / kCacheLine * kCacheLine;
}

/// A best-fit allocator of offsets.
class Gaps {
 public:
  size_t end() const { return end_; }

  size_t take(size_t bytes) {
    const auto fitting = by_size_.lower_bound({bytes, 0});
    if (fitting != by_size_.end()) {
      const auto [size, offset] = *fitting;
      remove(offset);
      add(offset + bytes, size - bytes);
      return offset;
    }
    const size_t offset = start_of_gap_before(end_);
    remove(offset);
    end_ = offset + bytes;
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    const size_t start = start_of_gap_before(offset);
    const size_t size = remove(start) + bytes + remove(offset + bytes);
    add(start, size);
  }

 private:
  /// `offset` itself, if no gap ends there.
  size_t start_of_gap_before(size_t offset) const {
    const auto next = by_offset_.lower_bound(offset);
    if (next == by_offset_.begin()) {
      return offset;
    }
    const auto [start, size] = *std::prev(next);
    return start + size == offset ? start : offset;
  }

  void add(size_t offset, size_t size) {
    if (size > 0) {
      by_offset_.emplace(offset, size);
      by_size_.emplace(size, offset);
    }
  }

  /// Returns the size of the gap that started there, or 0.
  size_t remove(size_t offset) {
    const auto gap = by_offset_.extract(offset);
    if (!gap) {
      return 0;
    }
    by_size_.erase({gap.mapped(), offset});
    return gap.mapped();
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

}  // namespace

ArenaLayout lay_out_arena(std::span<const Lifetime> buffers) {
  std::vector<std::tuple<size_t, bool, size_t>> events;  // step, whether it ends, buffer
  for (size_t i = 0; i < buffers.size(); ++i) {
    events.emplace_back(buffers[i].first, false, i);
    events.emplace_back(buffers[i].last, true, i);
  }
  std::sort(events.begin(), events.end());

  std::vector<size_t> offsets(buffers.size());
  Gaps gaps;
  for (const auto& [step, ends, buffer] : events) {
    const size_t bytes = in_whole_lines(buffers[buffer].bytes);
    if (ends) {
      gaps.give_back(offsets[buffer], bytes);
    } else {
      offsets[buffer] = gaps.take(bytes);
    }
  }
  return {std::move(offsets), gaps.end()};
}

std::shared_ptr<std::byte> allocate_block(size_t bytes) {
  const bool is_large = bytes >= kHugePage;
  std::shared_ptr<std::byte> memory =
      allocate_charged(in_whole_lines(bytes), is_large ? kHugePage : kCacheLine);
#ifdef MADV_HUGEPAGE
  if (is_large) {
    madvise(memory.get(), bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
  return memory;
}

}  // namespace plumb
