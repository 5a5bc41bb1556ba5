#pragma once

#include <functional>
#include <memory>

#include "tensor/tensor.h"

namespace plumb {

class ThreadPool;

/// The elements of a constant in a plan. Those that a WeightCache derives from other constants are
/// made when they are first read, and again if they were evicted.
class Constant {
 public:
  using Make = std::function<Tensor(ThreadPool&)>;

  /// Absent.
  Constant() = default;
  explicit Constant(Tensor given);

  DType dtype() const { return dtype_; }
  int64_t size() const { return size_; }
  size_t byte_size() const { return size_ > 0 ? static_cast<size_t>(size_) * size_of(dtype_) : 0; }

  bool is_derived() const { return shared_ != nullptr; }

  /// Absent if it is derived.
  const Tensor& given() const { return given_; }

  /// The same for all constants that share their elements.
  const void* identity() const;

  Tensor get(ThreadPool& pool) const;

  /// As `get`, but leaves no elements in memory that were not there. For deriving another form.
  Tensor get_in_passing(ThreadPool& pool) const;

  /// The address of a derived constant's elements, which are not evicted while the result is held.
  /// Unless they were evicted since the last call, this takes no lock and allocates nothing.
  std::shared_ptr<const void> pin(ThreadPool& pool);

 private:
  friend class WeightCache;
  struct Shared;

  DType dtype_ = DType::Undefined;
  int64_t size_ = 0;
  Tensor given_;
  std::shared_ptr<Shared> shared_;
  std::shared_ptr<const Make> make_;  // Kept out of the cache, since it keeps the sources alive.
  std::weak_ptr<const void> pinned_;
  int depth_ = 0;  // of derivations from given constants
};

}  // namespace plumb
