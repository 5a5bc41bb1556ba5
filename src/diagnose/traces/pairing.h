#pragma once

#include "candidates/dumps/dump.h"
#include "data/samples.h"

namespace plumb::traces {

struct SamplePair {
  size_t sample = 0;
  DumpedSample dumped;
};

/// Which sample each recorded run is of: by name if any names agree, and otherwise in order. A
/// folder of arrays that are named after the samples holds one tensor of each.
std::vector<SamplePair> pair_samples(const Samples& samples, const Dump& dump,
                                     std::vector<std::string>& notes);

}  // namespace plumb::traces
