#pragma once

// Each file of this folder lists its own operators.

namespace plumb {

class OpList;

void add_integer_layer_ops(OpList& list);
void add_quantize_ops(OpList& list);

}  // namespace plumb
