#include "ops/quantized/family.h"

#include "ops/families.h"

namespace plumb {

void add_quantized_ops(OpList& list) {
  add_integer_layer_ops(list);
  add_quantize_ops(list);
}

}  // namespace plumb
