#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "formats/text_format.h"

namespace plumb::caffe {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names);

/// Typed access to one block of a .prototxt, which remembers what was read, so that no field can
/// be ignored by accident. A block that is absent reads as an empty one.
class Params {
 public:
  /// Caffe's integers have 32 bits, so no sum or product of two of them overflows here.
  static constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  static constexpr int64_t kLeast = -kMost;

  /// `block` must outlive this and every Params that comes from it.
  explicit Params(const TextField& block);

  int line() const { return block_->line; }
  bool has(std::string_view name) const;
  bool has_block(std::string_view name) const;

  Params block(std::string_view name) const;
  std::vector<Params> blocks(std::string_view name) const;

  std::string text(std::string_view name, std::string_view fallback = "") const;
  std::vector<std::string> texts(std::string_view name) const;

  int64_t integer(std::string_view name, int64_t fallback, int64_t least = kLeast) const;
  std::vector<int64_t> integers(std::string_view name, int64_t least = kLeast) const;

  /// A positive integer that has no default.
  int64_t required_size(std::string_view name) const;

  float real(std::string_view name, float fallback) const;
  std::vector<float> reals(std::string_view name) const;

  bool flag(std::string_view name, bool fallback) const;

  /// An enumerator, given by name or by its position in `names`.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> names,
                          std::string_view fallback) const;

  /// Marks fields as having no bearing on inference.
  void ignore(std::initializer_list<std::string_view> names) const;

  /// The fields that nothing has read, here and in the blocks that were opened.
  std::vector<const TextField*> unread() const;

 private:
  using FieldSet = std::unordered_set<const TextField*>;

  Params(const TextField& block, std::shared_ptr<FieldSet> read);
  std::vector<const TextField*> all(std::string_view name, bool are_blocks) const;
  const TextField* single(std::string_view name, bool is_block) const;
  void mark_whole(const TextField& field) const;

  const TextField* block_;
  std::shared_ptr<FieldSet> read_;
};

}  // namespace plumb::caffe
