#pragma once

#include <string>

#include "formats/load_options.h"
#include "graph/model.h"

namespace plumb {

/// Reads a model file. One that is something else is refused with advice on what to do instead.
/// Operators that plumb cannot run are kept as UnsupportedOp; `require_supported` lists them.
Model load_model(const std::string& path, const LoadOptions& options = {});

}  // namespace plumb
