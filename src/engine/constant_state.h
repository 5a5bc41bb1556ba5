#pragma once

#include <atomic>
#include <mutex>

#include "engine/constant.h"
#include "tensor/cached_tensor.h"

namespace plumb {

/// The state of one derived constant that the cache and the plans of all contexts share.
struct Constant::Shared {
  explicit Shared(size_t expected_bytes) : bytes(expected_bytes) {}

  /// The elements. Absent if they have not been made yet, or were evicted.
  Tensor find();

  /// Keeps `made`, unless another thread was quicker, and returns what is kept.
  Tensor keep(const Tensor& made);

  std::atomic<size_t> bytes;
  std::mutex mutex;
  CachedTensor tensor;
};

}  // namespace plumb
