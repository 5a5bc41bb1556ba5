#include "compare/lanes.h"

#include <gmock/gmock.h>

#include <numeric>

#include "support/memory.h"

namespace plumb {
namespace {

using ::testing::ElementsAre;

constexpr size_t kMebibyte = size_t{1} << 20U;

struct Log {
  std::function<void(size_t sample)> on_run = [](size_t /*sample*/) {};
  size_t lanes_alive = 0;
  size_t most_lanes = 0;
  std::vector<size_t> finished;
  std::vector<size_t> announced;  // how many had finished by then
};

class LoggingLane final : public Lane {
 public:
  explicit LoggingLane(Log& log) : log_(log) {
    log.most_lanes = std::max(log.most_lanes, ++log.lanes_alive);
  }
  ~LoggingLane() override { --log_.lanes_alive; }

  void load(size_t sample) override { sample_ = sample; }
  void run() override { log_.on_run(sample_); }
  bool finish() override {
    log_.finished.push_back(sample_);
    return true;
  }

 private:
  Log& log_;
  size_t sample_ = 0;
};

void run_six(int threads, Log& log) {
  std::vector<size_t> samples(6);
  std::iota(samples.begin(), samples.end(), 0);
  ThreadPool pool(threads);
  run_in_lanes(samples, pool,
               {.make_lane = [&] { return std::make_unique<LoggingLane>(log); },
                .announce = [&] { log.announced.push_back(log.finished.size()); }});
}

TEST(Lanes, AreAsManyAsTheThreadsAndKeepTheOrder) {
  for (const int threads : {1, 2, 3}) {
    Log log;
    run_six(threads, log);
    EXPECT_EQ(log.most_lanes, threads);
    EXPECT_THAT(log.finished, ElementsAre(0, 1, 2, 3, 4, 5));
    EXPECT_EQ(log.announced, log.finished);
  }
}

TEST(Lanes, FinishTheSamplesBeforeOneThatFails) {
  Log log{.on_run = [](size_t sample) {
    if (sample >= 2) {
      throw std::runtime_error(std::to_string(sample));
    }
  }};
  EXPECT_THAT([&] { run_six(3, log); }, ::testing::ThrowsMessage<std::runtime_error>("2"));
  EXPECT_THAT(log.finished, ElementsAre(0, 1));
}

TEST(Lanes, GiveWayToASampleThatFitsOnlyAlone) {
  Log log;
  log.on_run = [&](size_t sample) {
    if (sample == 2 && log.lanes_alive > 1) {
      throw OutOfMemory("too large");
    }
  };
  run_six(3, log);
  EXPECT_THAT(log.finished, ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_EQ(log.announced, log.finished);
}

TEST(Lanes, AreChargedToTheJobAndDoNotCrowdIt) {
  const MemoryScope scope(MemoryScope::kSmallestLimit);
  Log roomy{.on_run = [account = MemoryScope::account()](size_t /*sample*/) {
    EXPECT_EQ(MemoryScope::account(), account);
  }};
  run_six(3, roomy);
  EXPECT_EQ(roomy.most_lanes, 3);

  const auto weights = allocate_charged(20 * kMebibyte, 64);
  Log tight;
  run_six(3, tight);
  EXPECT_EQ(tight.most_lanes, 1);
}

}  // namespace
}  // namespace plumb
