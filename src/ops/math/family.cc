#include "ops/math/family.h"

#include "ops/families.h"

namespace plumb {

void add_math_ops(OpList& list) {
  add_pointwise_ops(list);
  add_cast_ops(list);
  add_reduce_ops(list);
  add_ranking_ops(list);
  add_cumulative_ops(list);
  add_summary_ops(list);
}

}  // namespace plumb
