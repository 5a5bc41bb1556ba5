#pragma once

#include <memory>
#include <string>

#include "targets/target.h"

namespace plumb::tidl {

/// Fails unless it is a sound dictionary of options, or a file that holds one.
std::unique_ptr<Project> open_options(const std::string& path_or_text);

}  // namespace plumb::tidl
