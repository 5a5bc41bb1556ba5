#pragma once

// Layers that run together, a few lines at a time, so that what one hands the next never leaves the
// cache. Each but the last keeps its latest lines in a ring, and computes more when its reader
// needs them. Every result has the bits that its layer gives alone.

#include <functional>
#include <vector>

#include "kernels/chain_layout.h"
#include "kernels/lines.h"

namespace plumb {

class ThreadPool;

/// Decides which lines are computed when, and where they lie. The last link's buffer is the whole
/// result. That of each other is a ring for each thread, of as many lines as the next link reads.
class Chain {
 public:
  /// Some lines of one image, for one link to compute.
  struct Task {
    size_t link = 0;
    int64_t image = 0;
    int64_t begin = 0;
    int64_t end = 0;
    int64_t place = 0;  ///< The line of the link's buffer at which they start.

    /// The input is in `ring`, which starts at this index along the first axis of its buffer.
    int64_t input_index = 0;
    LineRing ring;

    float* scratch = nullptr;
  };

  /// `link_scratch` is the most floats that any link needs.
  Chain(int64_t images, std::vector<LinkShape> links, int64_t link_scratch, int threads);

  int64_t scratch_size() const { return threads_ * thread_scratch_; }

  void run(const std::function<void(const Task&)>& compute, float* scratch, ThreadPool& pool) const;

 private:
  struct Memo;
  class Band;

  int64_t images_;
  std::vector<LinkShape> links_;
  int64_t threads_;
  int64_t bands_;  // in one image
  int64_t thread_scratch_;
};

}  // namespace plumb
