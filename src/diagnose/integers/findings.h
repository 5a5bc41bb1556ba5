#pragma once

#include <functional>
#include <vector>

#include "diagnose/integers/sensitivity.h"

namespace plumb {

/// One finding for each quantizer that alone fails the outputs, unless it only carries on what an
/// earlier tensor began, and one for all that do harm only together.
std::vector<Finding> explain_quantizers(const Sensitivity& sensitivity, double goal_db,
                                        const Samples& samples,
                                        const std::function<Reason(const Effect&)>& reason_for);

}  // namespace plumb
