#include "ops/array/family.h"

#include "ops/families.h"

namespace plumb {

void add_array_ops(OpList& list) {
  add_generating_ops(list);
  add_noise_ops(list);
  add_reshape_ops(list);
  add_transpose_ops(list);
  add_slice_ops(list);
  add_pad_ops(list);
  add_gather_ops(list);
  add_masking_ops(list);
}

}  // namespace plumb
