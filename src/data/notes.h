#pragma once

#include <algorithm>
#include <mutex>
#include <string>
#include <vector>

namespace plumb {

/// What was assumed or converted in reading data. Each thing is said once, and the list stays
/// short however many samples there are. Safe to use from many threads.
class Notes {
 public:
  void add(std::string note) {
    const std::scoped_lock lock(mutex_);
    if (notes_.size() < kMost && std::find(notes_.begin(), notes_.end(), note) == notes_.end()) {
      notes_.push_back(std::move(note));
    }
  }

  std::vector<std::string> list() const {
    const std::scoped_lock lock(mutex_);
    return notes_;
  }

 private:
  static constexpr size_t kMost = 20;

  mutable std::mutex mutex_;
  std::vector<std::string> notes_;
};

}  // namespace plumb
