#include "kernels/strided_copy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "kernels/targets.h"
#include "kernels/thread_pool.h"

namespace plumb {
namespace {

/// The source ends with the last element that is copied, and the target has room to spare.
template <typename T>
void expect_copied(CopyAxis rows, CopyAxis columns) {
  std::vector<T> from((rows.size - 1) * rows.from_stride +
                      (columns.size - 1) * columns.from_stride + 1);
  std::generate(from.begin(), from.end(), std::mt19937(1));
  std::vector<T> expected(rows.size * rows.to_stride + columns.size * columns.to_stride);
  for (int64_t row = 0; row < rows.size; ++row) {
    for (int64_t column = 0; column < columns.size; ++column) {
      expected[row * rows.to_stride + column * columns.to_stride] =
          from[row * rows.from_stride + column * columns.from_stride];
    }
  }
  ThreadPool pool(1);
  for (const std::string& target : simd_targets()) {
    const ScopedSimdTarget chosen(target);
    std::vector<T> to(expected.size());
    StridedCopy(sizeof(T), {rows, columns})
        .run(reinterpret_cast<const std::byte*>(from.data()),
             reinterpret_cast<std::byte*>(to.data()), pool);
    ASSERT_EQ(to, expected) << target << ", " << rows.size << " by " << columns.size;
  }
}

TEST(StridedCopy, TakesEveryOtherElement) {
  for (int64_t columns = 1; columns < 70; ++columns) {
    expect_copied<uint32_t>({3, 4 * columns, columns + 1}, {columns, 2, 1});
  }
}

TEST(StridedCopy, TurnsPlanesOfBytesIntoPixels) {
  for (const int64_t pixels : {63, 64, 65, 200}) {
    for (const int64_t planes : {4, 8, 12, 13, 16, 68}) {
      expect_copied<uint8_t>({pixels, 1, planes}, {planes, pixels, 1});
      expect_copied<uint8_t>({pixels, 1, planes + 4}, {planes, pixels + 1, 1});
    }
  }
}

TEST(StridedCopy, LeavesTheGapsBetweenShortRuns) {
  for (int64_t columns = 1; columns < 140; ++columns) {
    expect_copied<uint8_t>({3, columns, columns + 5}, {columns, 1, 1});
  }
}

}  // namespace
}  // namespace plumb
