#pragma once

// Layers that run together, a few lines at a time, so that what one hands the next never leaves the
// cache. Each but the last keeps its latest lines in a ring, and computes more when its reader
// needs them. Every result has the bits that its layer gives alone.

#include <array>
#include <functional>
#include <vector>

#include "kernels/chain_layout.h"
#include "kernels/lines.h"
#include "kernels/pointwise.h"

namespace plumb {

class Chain {
 public:
  struct Link {
    LinkShape shape;
    std::function<void(const LineTask&)> run;
    int64_t scratch_size = 0;
  };

  struct LinkArguments {
    const float* weights = nullptr;

    /// Dense, with its channels last. Before the last link it is a ring for each thread, of as many
    /// lines as the next link reads.
    float* result = nullptr;

    Finish finish;
    Epilogue epilogue;
  };

  struct Arguments {
    const float* image = nullptr;
    float* scratch = nullptr;
    std::array<LinkArguments, kLongestChain> links;
  };

  Chain(Extent images, std::vector<Link> links, int threads);

  int64_t scratch_size() const { return threads_ * thread_scratch_; }

  void run(const Arguments& arguments, ThreadPool& pool) const;

 private:
  struct Memo;
  class Band;

  Extent images_;
  std::vector<Link> links_;
  int64_t threads_;
  int64_t bands_;  // in one image
  int64_t thread_scratch_ = 0;
};

/// Runs a 1x1 convolution, without stride or padding, as a link. Its weights are packed.
std::function<void(const LineTask&)> pointwise_link(const LinkShape& shape, int64_t line_stride,
                                                    int64_t pixel_stride);

}  // namespace plumb
