#pragma once

// Each file of this folder lists its own operators.

namespace plumb {

class OpList;

void add_attention_ops(OpList& list);
void add_linear_attention_ops(OpList& list);
void add_recurrent_ops(OpList& list);

}  // namespace plumb
