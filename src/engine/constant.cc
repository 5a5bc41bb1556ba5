#include "engine/constant.h"

#include "engine/constant_state.h"

namespace plumb {

Tensor Constant::Shared::find() {
  const std::lock_guard lock(mutex);
  return tensor.get();
}

Tensor Constant::Shared::keep(const Tensor& made) {
  const std::lock_guard lock(mutex);
  if (Tensor kept = tensor.get()) {
    return kept;
  }
  tensor = CachedTensor(made, Remaking::Cheap);
  bytes = made.byte_size();
  return made;
}

Constant::Constant(Tensor given)
    : dtype_(given.dtype()), size_(given.size()), given_(std::move(given)) {}

const void* Constant::identity() const {
  return is_derived() ? static_cast<const void*>(shared_.get()) : given_.address();
}

Tensor Constant::get(ThreadPool& pool) const {
  if (!is_derived()) {
    return given_;
  }
  const Tensor found = shared_->find();
  return found ? found : shared_->keep((*make_)(pool));
}

Tensor Constant::get_in_passing(ThreadPool& pool) const {
  if (!is_derived()) {
    return given_.in_passing();
  }
  const Tensor found = shared_->find();
  return found ? found : (*make_)(pool);
}

std::shared_ptr<const void> Constant::pin(ThreadPool& pool) {
  std::shared_ptr<const void> held = pinned_.lock();
  if (!held) {
    const Tensor elements = get(pool);
    pinned_ = held = {elements.owner(), elements.data()};
  }
  return held;
}

}  // namespace plumb
