#pragma once

// Each file of this folder lists its own operators.

namespace plumb {

class OpList;

void add_dcn_ops(OpList& list);
void add_deform_conv_ops(OpList& list);
void add_grid_ops(OpList& list);
void add_non_max_suppression_ops(OpList& list);
void add_roi_ops(OpList& list);

}  // namespace plumb
