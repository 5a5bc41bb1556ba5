#include "kernels/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "support/error.h"

namespace plumb {
namespace {

void expect_each_index_once(ThreadPool& pool, int64_t count) {
  std::vector<int> visits(static_cast<size_t>(count));
  pool.parallel_for(count, [&](int64_t index, int /*thread*/) { ++visits[index]; });
  EXPECT_EQ(visits, std::vector<int>(visits.size(), 1));
}

TEST(ThreadPool, RunsEachIndexOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int64_t count = 0; count < 300; ++count) {
      expect_each_index_once(pool, count);
    }
  }
}

TEST(ThreadPool, WakesSleepingWorkers) {
  ThreadPool pool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  // Neither task can end unless the other has started, on the other thread.
  std::atomic<int> threads_seen = 0;
  pool.parallel_for(2, [&](int64_t /*index*/, int thread) {
    threads_seen |= 1 << thread;
    while (threads_seen != 3) {
      std::this_thread::yield();
    }
  });
  EXPECT_EQ(threads_seen, 3);
}

TEST(ThreadPool, RethrowsAndCarriesOn) {
  ThreadPool pool(3);
  const auto failing = [](int64_t index, int /*thread*/) {
    if (index % 7 == 6) {
      fail(ErrorKind::Limit, "task {}", index);
    }
  };
  EXPECT_THROW(pool.parallel_for(50, failing), Error);
  expect_each_index_once(pool, 50);
}

TEST(ThreadPool, AllowsNestedLoopsAndSeveralCallers) {
  ThreadPool pool(3);
  const auto nest = [&] {
    pool.parallel_for(40,
                      [&](int64_t index, int /*thread*/) { expect_each_index_once(pool, index); });
  };
  std::thread other(nest);
  nest();
  other.join();
}

TEST(ThreadPool, RefusesImpossibleCounts) {
  EXPECT_THROW(ThreadPool(0), Error);
  EXPECT_THROW(ThreadPool(ThreadPool::kMaxThreads + 1), Error);
}

}  // namespace
}  // namespace plumb
