#pragma once

// How the cause of an integer model's failure is found. Each layer's weights and each tensor are
// rounded alone, on a few samples and without bias correction, which ranks them by the harm that
// they do (sensitivity.h). For each of the worst, the rules in causes/ try the one change that
// would remove their cause:
// - for a channel range, a scale for each channel;
// - for outliers, steps that are fine enough for the other values;
// - for calibration, a range that fits the data;
// - for a range mismatch, steps that are fine enough for the smaller of the tensors that meet.
//
// A cause is confirmed if its change gains `kConfirmingGainDb`. If none does, there are simply too
// few levels, which is a loss of precision.

#include <functional>
#include <vector>

#include "diagnose/integers/sensitivity.h"

namespace plumb {

/// One finding for each quantizer that alone fails the outputs, and one for all those that do harm
/// only together. A tensor computed from a harmful one, with no layer between, joins its finding.
std::vector<Finding> explain_quantizers(const Sensitivity& sensitivity, double goal_db,
                                        const Samples& samples,
                                        const std::function<Reason(const Effect&)>& reason_for);

}  // namespace plumb
