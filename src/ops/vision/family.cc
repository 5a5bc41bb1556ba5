#include "ops/vision/family.h"

#include "ops/families.h"

namespace plumb {

void add_vision_ops(OpList& list) {
  add_dcn_ops(list);
  add_deform_conv_ops(list);
  add_grid_ops(list);
  add_non_max_suppression_ops(list);
  add_roi_ops(list);
}

}  // namespace plumb
