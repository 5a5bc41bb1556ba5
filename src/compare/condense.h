#pragma once

// Keeps a verdict's size from growing with the number of samples. Metrics that no rule of the
// verdict tells apart are merged into the worst of them, and answers are summed. Counts, means and
// the worst sample stay exact. A median that judges becomes the ratio of a sample that is at most
// 0.01 dB lower, and on the same side of every mark.

#include <map>
#include <vector>

#include "compare/verdict.h"

namespace plumb {

/// Condenses one verdict while it grows. Its samples must be numbered from 0, and come in order.
class Condenser {
 public:
  /// A verdict on no more samples than this is left as it is.
  static constexpr size_t kBatch = 2048;

  /// To be called before each sample is added.
  void make_room_in(Verdict& verdict);

 private:
  void mark_alike(Verdict& verdict);

  size_t done_ = 0;                             // samples that have been condensed
  std::map<std::vector<bool>, size_t> firsts_;  // by what is ruined in a sample
};

}  // namespace plumb
