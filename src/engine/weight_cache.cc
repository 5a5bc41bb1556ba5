#include "engine/weight_cache.h"

#include "engine/engine.h"

namespace plumb {

std::shared_ptr<WeightCache> make_weight_cache() {
  return std::make_shared<WeightCache>();
}

Tensor WeightCache::get(const Tensor& source, Form form, std::vector<int64_t> details,
                        const std::function<Tensor()>& make) {
  if (!source.owner()) {
    return make();  // nothing would tell when other elements take their place
  }
  details.insert(details.end(),
                 {static_cast<int64_t>(form), static_cast<int64_t>(source.dtype()), source.size()});
  const std::pair<const void*, std::vector<int64_t>> key(source.data(), std::move(details));
  {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    if (found != entries_.end() && !found->second.source.expired()) {
      return found->second.form;
    }
  }
  const Tensor made = make();

  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[key];
  if (entry.source.expired()) {
    bytes_ += made.byte_size() - (entry.form ? entry.form.byte_size() : 0);
    entry = {source.owner(), made};
  }
  Tensor result = entry.form;
  // Sweeping only after growth by half keeps the cost linear.
  if (bytes_ > bytes_after_sweep_ + bytes_after_sweep_ / 2) {
    drop_dead_while_locked();
  }
  return result;
}

void WeightCache::drop_dead() {
  const std::lock_guard lock(mutex_);
  drop_dead_while_locked();
}

size_t WeightCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

void WeightCache::drop_dead_while_locked() {
  // A form may be the source of another, which dies with it.
  while (std::erase_if(entries_, [](const auto& entry) { return entry.second.source.expired(); })) {
  }
  bytes_ = 0;
  for (const auto& [key, entry] : entries_) {
    bytes_ += entry.form.byte_size();
  }
  bytes_after_sweep_ = bytes_;
}

}  // namespace plumb
