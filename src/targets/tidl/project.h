#pragma once

#include <memory>
#include <string>

#include "targets/target.h"

namespace plumb::tidl {

/// Null unless the file is an import config.
std::unique_ptr<Project> open_import_config(const std::string& path);

}  // namespace plumb::tidl
