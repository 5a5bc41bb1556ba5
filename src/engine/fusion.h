#pragma once

#include <vector>

#include "ops/trace.h"

namespace plumb {

/// Steps of a trace that become one step of a plan, which runs where the last of them stood.
struct Group {
  /// The most pointwise steps in one group, which bounds the size of its program.
  static constexpr size_t kLongestTail = 12;

  const Trace::Step* head = nullptr;     ///< Not pointwise. With a tail, it is a Conv or a MatMul.
  std::vector<const Trace::Step*> tail;  ///< Pointwise, in order. Only the last result is kept.

  const Trace::Step& last() const { return tail.empty() ? *head : *tail.back(); }
};

struct GroupingRules {
  std::vector<bool> is_done;  ///< By step: it has been folded.
  std::vector<bool> is_kept;  ///< By term: something outside the trace reads it.
  bool kernels = true;
  bool fuse = true;
};

/// The groups that the kept terms depend on, in running order. A step joins the group that holds
/// all its readers, so diamonds such as x * sigmoid(x) fuse as well as chains do.
std::vector<Group> group_steps(const Trace& trace, const GroupingRules& rules);

}  // namespace plumb
