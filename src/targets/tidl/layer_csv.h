#pragma once

#include "targets/tidl/layer_table.h"

namespace plumb {

/// The table as RFC 4180 has it, with a heading. Names are quoted, and one that a spreadsheet would
/// take for a formula gets an apostrophe in front.
std::string to_csv(const std::vector<tidl::TableRow>& rows);

}  // namespace plumb
