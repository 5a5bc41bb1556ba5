#pragma once

// Each folder of operators lists its own.

namespace plumb {

class OpList;

void add_math_ops(OpList& list);
void add_array_ops(OpList& list);
void add_control_ops(OpList& list);
void add_signal_ops(OpList& list);
void add_nn_ops(OpList& list);

}  // namespace plumb
