#pragma once

// A classifier reads one token of its last layer, and a decoder the last of its logits. The steps
// before such a Gather or Slice, as far back as they work row by row, compute only that row.

#include <optional>
#include <vector>

#include "engine/lower/lower.h"

namespace plumb {

/// Sets `only_row` in the groups of which no more is read, and that can make use of it.
void mark_wanted_rows(const Trace& trace, const std::vector<bool>& is_kept,
                      std::vector<Group>& groups);

/// Emits a group that has an `only_row`. Its result shows that row at every index of the axis.
void lower_only_row(Lowering& lowering, const Group& group);

}  // namespace plumb
