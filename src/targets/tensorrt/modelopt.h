#pragma once

#include <string>
#include <vector>

#include "diagnose/check_result.h"

namespace plumb {

/// For the ONNX quantizer of NVIDIA's Model Optimizer, in Python and on its command line. They
/// follow its source, and have not been run with it.
std::vector<Exclusion> modelopt_exclusions(const std::vector<std::string>& nodes);

}  // namespace plumb
