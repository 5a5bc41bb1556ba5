#pragma once

// Runs several samples at once. That keeps more threads busy than sharing out each layer does,
// since small layers, observers and the steps between layers run on one thread.

#include <functional>
#include <memory>
#include <span>

#include "kernels/thread_pool.h"

namespace plumb {

/// All that one sample needs in order to run beside others. It takes one sample after another.
class Lane {
 public:
  Lane() = default;
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  virtual ~Lane() = default;

  /// On the job's thread, in the samples' order, while no lane runs.
  virtual void load(size_t sample) = 0;

  /// On any thread, beside other lanes.
  virtual void run() = 0;

  /// As `load`. Returns whether to go on to the next sample.
  virtual bool finish() = 0;
};

struct LaneWork {
  std::function<std::unique_ptr<Lane>()> make_lane;
  bool allows_several = true;

  /// Called for each sample once those before it have finished. It may throw to stop the work.
  std::function<void()> announce;
};

/// Takes the samples through as many lanes as the threads and the job's memory allow. Samples
/// finish, and errors are thrown, in the same order as in a single lane.
void run_in_lanes(std::span<const size_t> samples, ThreadPool& pool, const LaneWork& work);

}  // namespace plumb
