#pragma once

// Walking and copying a tensor's elements in any order, whatever their type, without allocating.

#include <array>
#include <cstring>

#include "ops/array/arguments.h"

namespace plumb {

/// Row-major strides, in elements.
PerAxis<int64_t> dense_strides(const Shape& shape);

/// An order in which to visit elements: nested loops, each with a length and a stride.
class StridedView {
 public:
  /// Tile needs two loops for each axis.
  static constexpr size_t kMaxLoops = 2 * kMaxRank;

  struct Loop {
    int64_t length = 1;
    int64_t stride = 0;
  };

  /// The elements of a tensor of shape `from`, repeated as broadcasting to `to` repeats them.
  static StridedView broadcasting(const Shape& from, const Shape& to);

  /// Adds a loop inside all the others. It is merged with the last one if it continues it.
  void nest(int64_t length, int64_t stride);

  /// Removes the innermost loop and returns it.
  Loop take_innermost() { return depth_ == 0 ? Loop{} : loops_[--depth_]; }

  std::span<const Loop> loops() const { return {loops_.data(), depth_}; }
  int64_t size() const;

 private:
  std::array<Loop, kMaxLoops> loops_;
  size_t depth_ = 0;
};

/// A place in a view, which must outlive it. After the last element it returns to the first.
class Cursor {
 public:
  explicit Cursor(const StridedView& view, int64_t position = 0);

  /// The offset of the current element. Then moves on.
  int64_t next() {
    const int64_t current = offset_;
    for (size_t depth = loops_.size(); depth-- > 0;) {
      offset_ += loops_[depth].stride;
      if (++counters_[depth] < loops_[depth].length) {
        break;
      }
      offset_ -= loops_[depth].stride * loops_[depth].length;
      counters_[depth] = 0;
    }
    return current;
  }

  /// Elements that lie a fixed distance apart.
  struct Run {
    int64_t first;
    int64_t stride;
    int64_t length;
  };

  /// What is left of the innermost loop, for callers that want a tight loop of their own.
  Run run() const {
    if (loops_.empty()) {
      return {0, 0, kMaxElements};
    }
    return {offset_, loops_.back().stride, loops_.back().length - counters_[loops_.size() - 1]};
  }

  /// Moves on by `count` elements, which is from 1 to the length of `run()`.
  void skip(int64_t count) {
    if (!loops_.empty()) {
      counters_[loops_.size() - 1] += count - 1;
      offset_ += (count - 1) * loops_.back().stride;
      next();
    }
  }

 private:
  std::span<const StridedView::Loop> loops_;
  std::array<int64_t, StridedView::kMaxLoops> counters_{};
  int64_t offset_ = 0;
};

/// Copies elements from one tensor to another of the same type. Positions count elements.
class ElementCopier {
 public:
  ElementCopier(const Tensor& from, Tensor& to)
      : from_(from.data()), to_(to.mutable_data()), size_(size_of(to.dtype())) {}

  void copy(int64_t from, int64_t to, int64_t count = 1) const {
    const std::byte* source = from_ + static_cast<size_t>(from) * size_;
    std::byte* target = to_ + static_cast<size_t>(to) * size_;
    // A copy of constant size is a single move, where one of unknown size is a call.
    switch (const size_t bytes = static_cast<size_t>(count) * size_) {
      case 0:
        break;
      case 1:
        *target = *source;
        break;
      case sizeof(float):
        std::memmove(target, source, sizeof(float));
        break;
      case sizeof(int64_t):
        std::memmove(target, source, sizeof(int64_t));
        break;
      default:
        std::memmove(target, source, bytes);
    }
  }

 private:
  const std::byte* from_;
  std::byte* to_;
  size_t size_;
};

/// Fills `to` with the elements of `from` that `view` visits, starting from element `start`.
void copy_view(const Tensor& from, StridedView view, int64_t start, Tensor& to);

/// Fills `to` with the elements of `from`, which has as many and may be the same memory.
void copy_all(const Tensor& from, Tensor& to);

/// Sets `count` elements from position `first` to the one element of `value`, or without it to 0.
void fill(Tensor& tensor, int64_t first, int64_t count, const Tensor& value = {});

}  // namespace plumb
