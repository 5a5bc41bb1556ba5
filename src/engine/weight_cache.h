#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "tensor/tensor.h"

namespace plumb {

/// Described in engine.h. A constant is known by where its elements are, and its forms are dropped
/// once it has died.
class WeightCache {
 public:
  enum class Form {
    Widened,
    Rounded,
    Reordered,
    Packed,
    IsFinite,
    IsModerate,
    Winograd,
    Mapped,
    Integers
  };

  /// A form of `source`, which `details` and `form` must describe in full. It is made if it is not
  /// there yet.
  Tensor get(const Tensor& source, Form form, std::vector<int64_t> details,
             const std::function<Tensor()>& make);

  void drop_dead();

  /// The size of all the forms that it holds.
  size_t bytes() const;

 private:
  struct Entry {
    std::weak_ptr<const void> source;
    Tensor form;
  };

  void drop_dead_while_locked();

  mutable std::mutex mutex_;
  std::map<std::pair<const void*, std::vector<int64_t>>, Entry> entries_;
  size_t bytes_ = 0;
  size_t bytes_after_sweep_ = 0;
};

}  // namespace plumb
