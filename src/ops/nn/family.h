#pragma once

// Each file of this folder lists its own operators.

namespace plumb {

class OpList;

void add_conv_ops(OpList& list);
void add_conv_transpose_ops(OpList& list);
void add_einsum_ops(OpList& list);
void add_layer_normalization_ops(OpList& list);
void add_layer_term_ops(OpList& list);
void add_loss_ops(OpList& list);
void add_matmul_ops(OpList& list);
void add_normalization_ops(OpList& list);
void add_pool_ops(OpList& list);
void add_resize_ops(OpList& list);
void add_softmax_ops(OpList& list);
void add_unpooling_ops(OpList& list);

}  // namespace plumb
