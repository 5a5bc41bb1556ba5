#include "support/memory.h"

#include <gtest/gtest.h>

#include <optional>
#include <vector>

#include "support/cached.h"
#include "support/error.h"
#include "support/limits.h"

namespace plumb {
namespace {

constexpr int64_t kLimit = MemoryScope::kSmallestLimit;

/// Three of these fit beside the reserve, and four do not.
std::shared_ptr<std::byte> quarter() {
  return allocate_charged(kLimit / 4, 64);
}

TEST(MemoryScope, GivesUpCheapObjectsThenCostlyOnesThenTheJob) {
  const MemoryScope scope(kLimit);
  const Cached<std::byte> costly(quarter(), Remaking::Costly);
  const Cached<std::byte> cheap(quarter(), Remaking::Cheap);
  std::vector held = {quarter()};
  EXPECT_TRUE(cheap.lock());

  held.push_back(quarter());
  EXPECT_FALSE(cheap.lock());
  EXPECT_TRUE(costly.lock());

  held.push_back(quarter());
  EXPECT_FALSE(costly.lock());
  EXPECT_THROW(quarter(), OutOfMemory);

  held.pop_back();
  EXPECT_NO_THROW(quarter());
}

TEST(MemoryScope, KeepsWhatIsInUse) {
  const MemoryScope scope(kLimit);
  const Cached<std::byte> cached(quarter(), Remaking::Cheap);
  std::vector held = {cached.lock(), quarter(), quarter()};
  EXPECT_THROW(quarter(), OutOfMemory);
  held.clear();
  EXPECT_TRUE(cached.lock());
}

TEST(MemoryScope, TheRefusalOfARunIsToldFromOtherLimits) {
  const auto is_memory = [](const Limits& limits) {
    try {
      limits.require_tensor(2, "it");
    } catch (const Error& error) {
      return std::optional(is_over_memory(error.within("a node")));
    }
    return std::optional<bool>();
  };
  EXPECT_EQ(is_memory({.memory_bytes = 1}), true);
  EXPECT_EQ(is_memory({.tensor_bytes = 1}), false);
}

}  // namespace
}  // namespace plumb
