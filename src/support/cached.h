#pragma once

#include <cstdint>
#include <memory>

namespace plumb {

/// What it costs to make an object again. Under a memory limit, cheap objects are evicted first.
enum class Remaking { Cheap, Costly };

/// Keeps an object alive for as long as the result lives, except that the calling thread's memory
/// account may evict it, from any thread, while nothing else holds it.
std::shared_ptr<const void> retain(std::shared_ptr<const void> object, Remaking cost);

/// An object that can be made again, and so may be evicted when memory is short.
template <typename T>
class Cached {
 public:
  Cached() = default;
  Cached(const std::shared_ptr<T>& object, Remaking cost)
      : object_(object), retainer_(retain(object, cost)) {}

  /// Null if the object has been evicted. It cannot be evicted while the result is held.
  std::shared_ptr<T> lock() const { return object_.lock(); }

  bool is_in_use() const { return object_.use_count() > 1; }

 private:
  std::weak_ptr<T> object_;
  std::shared_ptr<const void> retainer_;
};

}  // namespace plumb
