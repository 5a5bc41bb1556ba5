#pragma once

#include "candidates/runtime.h"

namespace plumb {

/// TensorRT 7 to 11, through the trtexec at `program`. Its flags are chosen from those that its
/// own --help lists. Fails if that does not run, and later on a graph whose inputs or outputs that
/// release cannot carry, since TensorRT is not to blame for those.
std::unique_ptr<Runtime> open_trtexec(const std::string& program, const RuntimeOptions& options,
                                      const TemporaryFolder& scratch);

}  // namespace plumb
