#pragma once

#include "align/partial_alignment.h"

namespace plumb::pairing {

/// The tensor of the reference that a computed float tensor of the model holds, in any order of
/// axes and perhaps with a factor for each channel. Absent if none is like it. The values decide: a
/// name only settles a tie, or shows that two layers have changed places.
Counterpart recognize(PartialAlignment& state, ValueId id);

}  // namespace plumb::pairing
