#pragma once

// A classifier reads one token of its last layer, and a decoder only its last row of logits. The
// row-wise steps that lead to such a Gather or Slice therefore compute only that row.

#include <functional>
#include <vector>

#include "engine/lowering.h"

namespace plumb {

/// Sets `only_row` in each group that supports it and whose result is read at only one row.
void mark_wanted_rows(const Trace& trace, const std::vector<bool>& is_kept,
                      std::vector<Group>& groups);

using LowerGroup = std::function<void(Lowering&, const Group&)>;

/// Emits a group that has an `only_row`. Its result is that row, broadcast along the axis.
void lower_only_row(Lowering& lowering, const Group& group, const LowerGroup& lower);

}  // namespace plumb
