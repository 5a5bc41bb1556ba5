#include "ops/nn/family.h"

#include "ops/families.h"

namespace plumb {

void add_nn_ops(OpList& list) {
  add_conv_ops(list);
  add_conv_transpose_ops(list);
  add_einsum_ops(list);
  add_layer_normalization_ops(list);
  add_layer_term_ops(list);
  add_loss_ops(list);
  add_matmul_ops(list);
  add_normalization_ops(list);
  add_pool_ops(list);
  add_resize_ops(list);
  add_softmax_ops(list);
  add_unpooling_ops(list);
}

}  // namespace plumb
