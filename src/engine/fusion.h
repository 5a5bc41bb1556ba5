#pragma once

#include <optional>
#include <vector>

#include "ops/trace.h"

namespace plumb {

/// One index of one axis of a tensor.
struct Row {
  size_t axis = 0;
  int64_t index = 0;

  bool operator==(const Row&) const = default;
};

/// Steps of a trace that are fused into one step of a plan, at the position of the last of them.
struct Group {
  /// The most pointwise steps in one group, which bounds the size of its program.
  static constexpr size_t kLongestTail = 12;

  /// Not pointwise. With a tail, it is a Conv or a MatMul, of floats or of integers.
  const Trace::Step* head = nullptr;
  std::vector<const Trace::Step*> tail;  ///< Pointwise, in order. Only the last result is kept.
  std::vector<Group> earlier;   ///< Those that feed the head, in order: see Compiler::join.
  std::optional<Row> only_row;  ///< Set if only this row is read: see wanted_rows.h.

  const Trace::Step& last() const { return tail.empty() ? *head : *tail.back(); }
};

/// Calls `visit` on each step of a group, in running order.
template <typename Visit>
void for_each_step(const Group& group, const Visit& visit) {
  for (const Group& earlier : group.earlier) {
    for_each_step(earlier, visit);
  }
  if (group.head != nullptr) {
    visit(*group.head);
  }
  for (const Trace::Step* step : group.tail) {
    visit(*step);
  }
}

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
