#pragma once

#include "support/cached.h"
#include "tensor/tensor.h"

namespace plumb {

/// A tensor that can be made again, and so is given up when memory is short.
class CachedTensor {
 public:
  CachedTensor() = default;

  /// One without an owner is not kept.
  CachedTensor(const Tensor& tensor, Remaking cost)
      : layout_(Tensor::borrow(tensor.dtype(), tensor.shape(), nullptr)),
        elements_({tensor.owner(), tensor.data()}, cost) {}

  /// Absent if it has been given up.
  Tensor get() const {
    const std::shared_ptr<const void> held = elements_.lock();
    return held ? Tensor::borrow(layout_.dtype(), layout_.shape(), held.get(), held) : Tensor();
  }

  const Cached<const void>& elements() const { return elements_; }
  size_t byte_size() const { return layout_ ? layout_.byte_size() : 0; }

 private:
  Tensor layout_;
  Cached<const void> elements_;
};

}  // namespace plumb
