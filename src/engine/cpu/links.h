#pragma once

// The kernels of a chain's links.

#include <functional>
#include <vector>

#include "engine/cpu/chaining.h"
#include "kernels/chain.h"

namespace plumb {

/// A link that is being lowered, and its place in the chain's step.
struct LinkSite {
  Lowering& lowering;
  const Group& group;
  const ChainLink& link;
  Shape shape;  ///< Of its buffer, which is a ring for each thread unless the link is the last.
  bool is_last = false;
  bool may_leave_gaps = false;  ///< Between its pixels, so as to write into a Concat.
  std::vector<View>& operands;  ///< The step's. A link appends all that it reads and writes.

  /// Appends `view`, and returns its position.
  size_t add(const View& view) const {
    operands.push_back(view);
    return operands.size() - 1;
  }
};

struct LoweredLink {
  std::function<void(const Chain::Task&, const StepArguments&)> run;
  int64_t scratch_size = 0;
};

// Each reads and defines terms as a group's lowering does, though the views may be of rings.

LoweredLink lower_float_link(const LinkSite& site);
LoweredLink lower_integer_link(const LinkSite& site);

}  // namespace plumb
