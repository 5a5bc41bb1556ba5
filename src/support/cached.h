#pragma once

#include <cstdint>
#include <memory>

namespace plumb {

/// What it costs to make an object again. Under a memory limit, all that is cheap goes first.
enum class Remaking { Cheap, Costly };

/// Keeps an object alive for as long as the result lives. But while nothing else holds the object,
/// the thread's memory account may give it up, from any thread.
std::shared_ptr<const void> retain(std::shared_ptr<const void> object, Remaking cost);

/// An object that can be made again, and so is given up when memory is short.
template <typename T>
class Cached {
 public:
  Cached() = default;
  Cached(const std::shared_ptr<T>& object, Remaking cost)
      : object_(object), retainer_(retain(object, cost)) {}

  /// Null if it has been given up, which it is not while the result is held.
  std::shared_ptr<T> lock() const { return object_.lock(); }

  bool is_in_use() const { return object_.use_count() > 1; }

 private:
  std::weak_ptr<T> object_;
  std::shared_ptr<const void> retainer_;
};

}  // namespace plumb
