#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/constant.h"

namespace plumb {

/// See engine.h. A constant is keyed by its address, and its derived forms are dropped once it is
/// freed. Forms that no plan uses are kept only up to a few times the constant's size, since some,
/// such as a slice of a position embedding, differ with each input shape.
///
/// A form that only leads to another, as dequantized filters lead to packed ones, is not kept.
/// Under a memory limit, a form may be evicted between two steps, and the next step that reads it
/// makes it again.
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
    Folded,
    Integers,
    IntegerPoints,
    ArePaired,
    Table,
    BlockFacts,
    Blocks,
    BlockParts,
    FilterPoints,
    OnDevice,
  };

  /// How to derive a form from some constants. `sources`, `form` and `details` are the cache key,
  /// so they must determine the result.
  struct Recipe {
    std::vector<Constant> sources;  ///< The largest first.
    Form form = Form::Folded;
    std::vector<int64_t> details;
    DType dtype = DType::Undefined;
    int64_t size = 0;
    Constant::Make make;  ///< It may be called for as long as the result lives.
  };

  /// A form that is made only when it is read.
  Constant derive(Recipe recipe, ThreadPool& pool);

  /// A form of `source`, which is made now if it is not there.
  Tensor get(const Tensor& source, Form form, std::vector<int64_t> details,
             const std::function<Tensor()>& make);

  void drop_dead();

  /// The size of all the forms that it holds.
  size_t bytes() const;

 private:
  using Key = std::pair<const void*, std::vector<int64_t>>;

  struct Entry {
    std::vector<std::weak_ptr<const void>> sources;
    std::shared_ptr<Constant::Shared> form;
    int64_t source_size = 0;
    size_t age = 0;

    bool is_dead() const;
    bool is_idle() const;
  };
  using Entries = std::map<Key, Entry>;

  std::shared_ptr<Constant::Shared> find_or_add(const std::vector<Constant>& sources, Form form,
                                                std::vector<int64_t> details, size_t bytes);
  void drop_spare_forms(Entries::iterator first, Entries::iterator end);
  void sweep();

  mutable std::mutex mutex_;
  Entries entries_;
  size_t added_ = 0;
  int64_t bytes_until_sweep_ = 0;
  int64_t entries_until_sweep_ = 0;
};

}  // namespace plumb
