#pragma once

#include "diagnose/remedies/remedies.h"

namespace plumb {

/// Offers ways to move a fault's tensors into range by powers of two, until `accept` takes one.
void propose_rescalings(const MixedModel& model, const RangeStatistics& ranges,
                        const FaultSite& fault, const RemedyOptions& options,
                        const RemedyTrial& accept);

}  // namespace plumb
