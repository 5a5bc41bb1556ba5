#pragma once

// Vulkan's functions, which volk finds at run time, and its errors and handles in C++'s terms.

#include <volk.h>

#include <functional>
#include <string_view>
#include <utility>
#include <vector>

namespace plumb::vulkan {

/// Throws unless `result` is a success. `action` completes "the driver could not".
void check(VkResult result, std::string_view action);

/// Owns a Vulkan object.
template <typename T>
class Handle {
 public:
  Handle() = default;
  Handle(T object, std::function<void(T)> destroy)
      : object_(object), destroy_(std::move(destroy)) {}
  Handle(Handle&& other) noexcept { swap(other); }
  Handle& operator=(Handle&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Handle() {
    if (destroy_) {
      destroy_(object_);
    }
  }

  const T& operator*() const { return object_; }

 private:
  void swap(Handle& other) noexcept {
    std::swap(object_, other.object_);
    std::swap(destroy_, other.destroy_);
  }

  T object_{};
  std::function<void(T)> destroy_;
};

/// Calls a function that first counts its items and then fills them in.
template <typename Item, typename Function, typename Owner>
std::vector<Item> enumerate(const Function& function, Owner owner, const Item& blank = {}) {
  uint32_t count = 0;
  function(owner, &count, nullptr);
  std::vector<Item> items(count, blank);
  function(owner, &count, items.data());
  items.resize(count);
  return items;
}

/// Puts `link` into the chain of structures that starts at `head`.
template <typename Head, typename Link>
void chain(Head& head, Link& link) {
  link.pNext = const_cast<void*>(head.pNext);
  head.pNext = &link;
}

}  // namespace plumb::vulkan
