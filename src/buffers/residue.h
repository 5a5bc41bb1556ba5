#pragma once

#include "buffers/conversions.h"

namespace plumb::buffers {

/// Says how `actual`, which is in float32 and the target's shape, differs when no conversion
/// explains it: where the differences lie, or what they look like.
Finding describe_residue(const Target& target, const Tensor& actual, const Parties& parties = {});

}  // namespace plumb::buffers
