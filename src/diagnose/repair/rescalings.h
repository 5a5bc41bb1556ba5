#pragma once

#include "diagnose/repair/remedies.h"

namespace plumb {

/// Offers ways to move a fault's tensors into range by powers of two, until `accept` takes one.
void propose_rescalings(const Subject& subject, const Survey& ranges, const Complaint& complaint,
                        const RemedyOptions& options, const RemedyTrial& accept);

}  // namespace plumb
