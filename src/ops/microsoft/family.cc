#include "ops/microsoft/family.h"

#include "ops/families.h"

namespace plumb {

void add_microsoft_ops(OpList& list) {
  add_fused_ops(list);
  add_group_query_ops(list);
  add_multi_head_ops(list);
  add_packed_weight_ops(list);
  add_qlinear_ops(list);
  add_skip_normalization_ops(list);
}

}  // namespace plumb
