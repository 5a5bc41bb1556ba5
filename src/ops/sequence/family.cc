#include "ops/sequence/family.h"

#include "ops/families.h"

namespace plumb {

void add_sequence_ops(OpList& list) {
  add_attention_ops(list);
  add_linear_attention_ops(list);
  add_recurrent_ops(list);
}

}  // namespace plumb
