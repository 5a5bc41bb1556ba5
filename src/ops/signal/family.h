#pragma once

// Each file of this folder lists its own operators.

#include "ops/registry.h"

namespace plumb {

void add_fourier_ops(OpList& list);
void add_window_ops(OpList& list);
void add_ngram_ops(OpList& list);

}  // namespace plumb
