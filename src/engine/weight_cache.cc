#include "engine/weight_cache.h"

#include <algorithm>

#include "engine/constant_state.h"
#include "engine/engine.h"

namespace plumb {
namespace {

/// Making a constant again recurses through its sources, so a longer chain is cut.
constexpr int kDeepestDerivation = 8;

/// The forms of one constant that no plan uses are kept up to this number, and up to so many times
/// the size of the constant in floats or of its largest form.
constexpr size_t kMostIdleForms = 64;
constexpr size_t kMostIdleSizes = 3;

/// Sweeping only after growth by a share, and by a little more, keeps the cost linear.
constexpr int64_t kSweepParts = 8;
constexpr int64_t kLeastBytesBetweenSweeps = 1 << 20;
constexpr int64_t kLeastEntriesBetweenSweeps = 256;

}  // namespace

std::shared_ptr<WeightCache> make_weight_cache() {
  return std::make_shared<WeightCache>();
}

bool WeightCache::Entry::is_dead() const {
  return !form || std::any_of(sources.begin(), sources.end(),
                              [](const auto& source) { return source.expired(); });
}

bool WeightCache::Entry::is_idle() const {
  const std::lock_guard lock(form->mutex);
  return form.use_count() == 1 && !form->tensor.elements().is_in_use();
}

std::shared_ptr<Constant::Shared> WeightCache::find_or_add(const std::vector<Constant>& sources,
                                                           Form form, std::vector<int64_t> details,
                                                           size_t bytes) {
  std::vector<std::weak_ptr<const void>> owners;
  for (const Constant& source : sources) {
    owners.emplace_back(source.is_derived() ? source.shared_ : source.given().owner());
    if (owners.back().expired()) {
      // Without an owner, nothing would tell when its address is reused, so it cannot be a key.
      return std::make_shared<Constant::Shared>(bytes);
    }
    details.insert(details.end(), {reinterpret_cast<intptr_t>(source.identity()),
                                   static_cast<int64_t>(source.dtype()), source.size()});
  }
  details.insert(details.end(), {std::ssize(sources), static_cast<int64_t>(form)});

  const std::lock_guard lock(mutex_);
  if (bytes_until_sweep_ < 0 || entries_until_sweep_ < 0) {
    sweep();
  }
  Entry& entry = entries_[{sources.front().identity(), std::move(details)}];
  if (entry.is_dead()) {
    entry = {std::move(owners), std::make_shared<Constant::Shared>(bytes), sources.front().size(),
             added_++};
    bytes_until_sweep_ -= static_cast<int64_t>(bytes);
    --entries_until_sweep_;
  }
  return entry.form;
}

Constant WeightCache::derive(Recipe recipe, ThreadPool& pool) {
  Constant derived;
  derived.dtype_ = recipe.dtype;
  derived.size_ = recipe.size;
  derived.make_ = std::make_shared<const Constant::Make>(std::move(recipe.make));
  derived.shared_ =
      find_or_add(recipe.sources, recipe.form, std::move(recipe.details), derived.byte_size());
  for (const Constant& source : recipe.sources) {
    derived.depth_ = std::max(derived.depth_, source.depth_ + 1);
  }
  return derived.depth_ > kDeepestDerivation ? Constant(derived.get(pool)) : derived;
}

Tensor WeightCache::get(const Tensor& source, Form form, std::vector<int64_t> details,
                        const std::function<Tensor()>& make) {
  const auto shared = find_or_add({Constant(source)}, form, std::move(details), 0);
  if (Tensor found = shared->find()) {
    return found;
  }
  Tensor made = shared->keep(make());
  const std::lock_guard lock(mutex_);
  bytes_until_sweep_ -= static_cast<int64_t>(made.byte_size());
  return made;
}

void WeightCache::drop_dead() {
  const std::lock_guard lock(mutex_);
  sweep();
}

size_t WeightCache::bytes() const {
  const std::lock_guard lock(mutex_);
  size_t bytes = 0;
  for (const auto& [key, entry] : entries_) {
    const Tensor form = entry.form ? entry.form->find() : Tensor();
    bytes += form ? form.byte_size() : 0;
  }
  return bytes;
}

/// Among the forms of one constant, the oldest go first.
void WeightCache::drop_spare_forms(Entries::iterator first, Entries::iterator end) {
  size_t largest = 0;
  std::vector<Entry*> idle;
  for (; first != end; ++first) {
    Entry& entry = first->second;
    if (!entry.is_dead() && entry.is_idle()) {
      largest = std::max({largest, entry.form->bytes.load(),
                          static_cast<size_t>(entry.source_size) * sizeof(float)});
      idle.push_back(&entry);
    }
  }
  std::sort(idle.begin(), idle.end(),
            [](const Entry* a, const Entry* b) { return a->age > b->age; });
  size_t bytes = 0;
  for (size_t i = 0; i < idle.size(); ++i) {
    bytes += idle[i]->form->bytes;
    if (i >= kMostIdleForms || bytes > kMostIdleSizes * largest) {
      idle[i]->form.reset();
    }
  }
}

void WeightCache::sweep() {
  for (auto first = entries_.begin(), end = first; first != entries_.end(); first = end) {
    end = std::find_if(first, entries_.end(),
                       [&](const auto& entry) { return entry.first.first != first->first.first; });
    if (std::next(first) != end) {
      drop_spare_forms(first, end);
    }
  }
  // A form may be the source of another, which dies with it.
  while (std::erase_if(entries_, [](const auto& entry) { return entry.second.is_dead(); }) > 0) {
  }
  size_t bytes = 0;
  for (const auto& [key, entry] : entries_) {
    bytes += entry.form->bytes;
  }
  bytes_until_sweep_ = static_cast<int64_t>(bytes) / kSweepParts + kLeastBytesBetweenSweeps;
  entries_until_sweep_ = std::ssize(entries_) + kLeastEntriesBetweenSweeps;
}

}  // namespace plumb
