#pragma once

#include <vector>

#include "kernels/pointwise_program.h"

namespace plumb {

/// Replaces the instructions of each GELU, SiLU or Mish by one gate, which gives the same bits in
/// one pass. The last instruction is the result, and those that it does not need are dropped.
void fuse_gates(std::vector<PointwiseProgram::Instruction>& instructions);

}  // namespace plumb
