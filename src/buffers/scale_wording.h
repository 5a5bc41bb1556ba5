#pragma once

#include "buffers/conversions.h"

namespace plumb::buffers {

/// The finding for a scaling that is not the identity, in the numbers that people would recognize.
Finding describe_scale(const Scaling& scaling, const Parties& parties);

}  // namespace plumb::buffers
