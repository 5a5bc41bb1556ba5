#include "kernels/chain.h"

#include <algorithm>
#include <new>

#include "kernels/caches.h"
#include "kernels/gemm_strip.h"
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
  Band(const Chain& chain, const Arguments& arguments, int64_t task, int thread)
      : chain_(chain),
        arguments_(arguments),
        task_(task),
        image_(task / chain.bands_),
        thread_(thread),
        scratch_(arguments.scratch + thread * chain.thread_scratch_),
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
  const LinkShape& shape(size_t link) const { return chain_.links_[link].shape; }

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
    const LinkArguments& arguments = arguments_.links[link];
    const int64_t offset = place * own.line_size();
    LineTask task{.begin = begin,
                  .end = end,
                  .input = arguments_.image + image_ * chain_.images_.stride,
                  .weights = arguments.weights,
                  .output = arguments.result + offset,
                  .finish = arguments.finish.from(offset, 0),
                  .scratch = scratch_ + floats_in_whole_lines(sizeof(Memo))};
    if (link > 0) {
      hold(link - 1, std::max<int64_t>(begin * own.stride - own.pad, 0),
           std::min((end - 1) * own.stride - own.pad + own.span, own.input_lines));
      task.ring = ring_of(link - 1);
      task.input = arguments_.links[link - 1].result +
                   thread_ * task.ring.capacity * shape(link - 1).line_size();
    }
    chain_.links_[link].run(task);
    arguments.epilogue.run(arguments.result,
                           {place * own.pixels, (end - begin) * own.pixels, 0, own.channels});
  }

  const Chain& chain_;
  const Arguments& arguments_;
  int64_t task_;
  int64_t image_;
  int64_t thread_;
  float* scratch_;
  Memo& memo_;
};

Chain::Chain(Extent images, std::vector<Link> links, int threads)
    : images_(images), links_(std::move(links)), threads_(threads) {
  // Several bands each let a thread that is ahead take over from one that is behind.
  constexpr int64_t kBandsPerThread = 8;
  const LinkShape& last = links_.back().shape;
  const int64_t per_thread =
      std::clamp<int64_t>(last.lines / (threads * last.step()), 1, kBandsPerThread);
  bands_ = threads == 1 ? 1 : std::min(divide_up(per_thread, images.size) * threads, last.lines);

  for (const Link& link : links_) {
    thread_scratch_ = std::max(thread_scratch_, link.scratch_size);
  }
  thread_scratch_ = floats_in_whole_lines(sizeof(Memo)) + round_up(thread_scratch_, kLineFloats);
}

void Chain::run(const Arguments& arguments, ThreadPool& pool) const {
  for (int64_t thread = 0; thread < threads_; ++thread) {
    new (arguments.scratch + thread * thread_scratch_) Memo();
  }
  pool.parallel_for(images_.size * bands_,
                    [&](int64_t task, int thread) { Band(*this, arguments, task, thread).run(); });
}

std::function<void(const LineTask&)> pointwise_link(const LinkShape& shape, int64_t line_stride,
                                                    int64_t pixel_stride) {
  const Panels panels = Panels::of(shape.weights / shape.channels, shape.channels);
  return [=](const LineTask& task) {
    // Its windows do not overlap, so a ring starts afresh for each task, and never wraps.
    const int64_t lines = line_stride == shape.pixels * pixel_stride ? task.end - task.begin : 1;
    for (int64_t line = task.begin; line < task.end; line += lines) {
      const int64_t offset = (line - task.begin) * shape.line_size();
      multiply_strips({.a = task.input + task.ring.slot(line) * line_stride,
                       .a_stride = pixel_stride,
                       .rows = lines * shape.pixels,
                       .depth = panels.depth,
                       .b = task.weights,
                       .c = task.output + offset,
                       .c_stride = shape.channels,
                       .finish = task.finish.from(offset, 0)},
                      panels);
    }
  };
}

}  // namespace plumb
