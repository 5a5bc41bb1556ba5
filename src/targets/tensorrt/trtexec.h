#pragma once

#include "candidates/runtime.h"

namespace plumb {

/// TensorRT 7 to 11, through the trtexec at `program`, using only flags that its --help lists.
/// Fails if trtexec does not run. A graph whose inputs or outputs that release cannot pass is
/// refused with an error, and is not reported as a fault of TensorRT. One engine serves all samples
/// of one shape. This is tested only against a stand-in that follows NVIDIA's sources for releases
/// 7.0 to 11.1.
std::unique_ptr<Runtime> open_trtexec(const std::string& program, const RuntimeOptions& options,
                                      const TemporaryFolder& scratch);

}  // namespace plumb
