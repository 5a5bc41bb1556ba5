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

TEST(ThreadPool, RunsTheLoopsOfTasksThatRunSideBySide) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (const size_t count : {0, 1, 2, 7}) {
      std::vector<int> runs(count);
      pool.run_side_by_side(count, [&](size_t task) {
        ++runs[task];
        for (int64_t size = 0; size < 100 * static_cast<int64_t>(task + 1); ++size) {
          expect_each_index_once(pool, size);
        }
      });
      EXPECT_EQ(runs, std::vector<int>(count, 1));
    }
  }
}

TEST(ThreadPool, AThreadWhoseTaskIsDoneJoinsAnothersLoops) {
  ThreadPool pool(2);
  std::atomic<bool> has_begun = false;
  pool.run_side_by_side(2, [&](size_t task) {
    if (task == 0) {
      while (!has_begun) {
        std::this_thread::yield();
      }
      return;
    }
    has_begun = true;
    const std::thread::id own = std::this_thread::get_id();
    for (std::atomic<bool> is_helped = false; !is_helped;) {
      pool.parallel_for(4, [&](int64_t /*index*/, int /*thread*/) {
        is_helped = is_helped || std::this_thread::get_id() != own;
        std::this_thread::yield();
      });
    }
  });
  expect_each_index_once(pool, 10);
}

TEST(ThreadPool, ThrowsTheErrorOfTheFirstTaskThatFails) {
  ThreadPool pool(3);
  std::atomic<int> runs = 0;
  try {
    pool.run_side_by_side(5, [&](size_t task) {
      ++runs;
      if (task % 2 == 1) {
        throw std::runtime_error(std::to_string(task));
      }
    });
    FAIL();
  } catch (const std::runtime_error& error) {
    EXPECT_STREQ(error.what(), "1");
  }
  EXPECT_EQ(runs, 5);
}

}  // namespace
}  // namespace plumb
