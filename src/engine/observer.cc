#include "engine/observer.h"

#include "engine/view.h"
#include "kernels/thread_pool.h"

namespace plumb {

Shape Observed::shape() const {
  Shape sizes(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) {
    sizes[static_cast<size_t>(order[axis])] = stored.shape()[axis];
  }
  return sizes;
}

Tensor Observed::reordered(const std::vector<int64_t>& wanted) const {
  const AxisOrder wanted_order(wanted.begin(), wanted.end());
  const View from = View::dense(0, stored.dtype(), shape(), {order.begin(), order.end()});
  const View to = View::dense(0, stored.dtype(), shape(), wanted_order);
  Tensor result = Tensor::uninitialized(stored.dtype(), to.permuted(wanted_order).shape);
  ThreadPool this_thread(1);
  copy_between(from, to).run(stored.data(), result.mutable_data(), this_thread);
  return result;
}

}  // namespace plumb
