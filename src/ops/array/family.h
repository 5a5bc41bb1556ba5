#pragma once

// Each file of this folder lists its own operators.

#include "ops/registry.h"

namespace plumb {

void add_generating_ops(OpList& list);
void add_noise_ops(OpList& list);
void add_reshape_ops(OpList& list);
void add_transpose_ops(OpList& list);
void add_slice_ops(OpList& list);
void add_pad_ops(OpList& list);
void add_gather_ops(OpList& list);
void add_masking_ops(OpList& list);

}  // namespace plumb
