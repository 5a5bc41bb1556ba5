#pragma once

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
