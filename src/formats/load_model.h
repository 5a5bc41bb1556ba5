#pragma once

#include <string>

#include "graph/model.h"

namespace plumb {

/// Reads a model file. One that is something else is refused with advice on what to do instead.
/// Operators that plumb cannot run are kept as UnsupportedOp; `require_supported` lists them.
Model load_model(const std::string& path);

}  // namespace plumb
