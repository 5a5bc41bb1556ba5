#pragma once

#include "runtimes/runtime.h"

namespace plumb {

/// TensorRT 7 to 11, through the trtexec at `program`. Its flags are chosen from those that its
/// own --help lists. Fails if that does not run.
std::unique_ptr<Runtime> open_trtexec(const std::string& program, double timeout_seconds,
                                      const TemporaryFolder& scratch);

}  // namespace plumb
