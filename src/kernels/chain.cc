#include "kernels/chain.h"

#include <algorithm>
#include <array>
#include <new>

#include "kernels/caches.h"
#include "kernels/parallel.h"

namespace plumb {

/// What a thread's rings hold. If its next band follows the last one, no line is computed twice.
struct Chain::Memo {
  struct Held {
    int64_t origin = 0;
    int64_t end = 0;
  };

  int64_t next_task = -1;
  std::array<Held, kLongestChain> rings;
};

/// Some lines of one image of the result, and all that they need.
class Chain::Band {
 public:
  Band(const Chain& chain, const std::function<void(const Task&)>& compute, float* scratch,
       int64_t task, int thread)
      : chain_(chain),
        compute_(compute),
        task_(task),
        image_(task / chain.bands_),
        thread_(thread),
        scratch_(scratch + thread * chain.thread_scratch_),
        memo_(*std::launder(reinterpret_cast<Memo*>(scratch_))) {}

  void run() {
    const int64_t band = task_ % chain_.bands_;
    if (band == 0 || memo_.next_task != task_) {
      memo_ = {};
    }
    memo_.next_task = task_ + 1;
    const size_t last = chain_.links_.size() - 1;
    const int64_t lines = shape(last).lines;
    const int64_t begin = band * lines / chain_.bands_;
    compute(last, begin, (band + 1) * lines / chain_.bands_, image_ * lines + begin);
  }

 private:
  const LinkShape& shape(size_t link) const { return chain_.links_[link]; }

  LineRing ring_of(size_t link) const {
    return {memo_.rings[link].origin, shape(link + 1).lines_read()};
  }

  /// Makes the ring of `link` hold these lines, which never come before those last asked for.
  void hold(size_t link, int64_t begin, int64_t end) {
    Memo::Held& held = memo_.rings[link];
    if (begin >= held.end) {
      held = {begin, begin};
    }
    const LineRing ring = ring_of(link);
    while (held.end < end) {
      const int64_t slot = ring.slot(held.end);
      const int64_t stop = std::min(end, held.end + ring.capacity - slot);
      compute(link, held.end, stop, thread_ * ring.capacity + slot);
      held.end = stop;
    }
  }

  /// `place` is the line of the link's buffer at which they start.
  void compute(size_t link, int64_t begin, int64_t end, int64_t place) {
    const int64_t lines = end - begin;
    const int64_t steps = divide_up(lines, shape(link).step());
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t done = step * lines / steps;
      compute_step(link, begin + done, begin + (step + 1) * lines / steps, place + done);
    }
  }

  void compute_step(size_t link, int64_t begin, int64_t end, int64_t place) {
    const LinkShape& own = shape(link);
    Task task{link,  image_, begin,      end,
              place, image_, LineRing(), scratch_ + floats_in_whole_lines(sizeof(Memo))};
    if (link > 0) {
      hold(link - 1, std::max<int64_t>(begin * own.stride - own.pad, 0),
           std::min((end - 1) * own.stride - own.pad + own.span, own.input_lines));
      task.input_index = thread_;
      task.ring = ring_of(link - 1);
    }
    compute_(task);
  }

  const Chain& chain_;
  const std::function<void(const Task&)>& compute_;
  int64_t task_;
  int64_t image_;
  int64_t thread_;
  float* scratch_;
  Memo& memo_;
};

Chain::Chain(int64_t images, std::vector<LinkShape> links, int64_t link_scratch, int threads)
    : images_(images),
      links_(std::move(links)),
      threads_(threads),
      thread_scratch_(floats_in_whole_lines(sizeof(Memo)) + round_up(link_scratch, kLineFloats)) {
  // Several bands each let a thread that is ahead take over from one that is behind.
  constexpr int64_t kBandsPerThread = 8;
  const LinkShape& last = links_.back();
  const int64_t per_thread =
      std::clamp<int64_t>(last.lines / (threads * last.step()), 1, kBandsPerThread);
  bands_ = threads == 1 ? 1 : std::min(divide_up(per_thread, images) * threads, last.lines);
}

void Chain::run(const std::function<void(const Task&)>& compute, float* scratch,
                ThreadPool& pool) const {
  for (int64_t thread = 0; thread < threads_; ++thread) {
    new (scratch + thread * thread_scratch_) Memo();
  }
  pool.parallel_for(images_ * bands_, [&](int64_t task, int thread) {
    Band(*this, compute, scratch, task, thread).run();
  });
}

}  // namespace plumb
