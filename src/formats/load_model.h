#pragma once

#include <string>

#include "formats/load_options.h"
#include "graph/model.h"

namespace plumb {

/// Reads a model file. One that is something else is refused with advice on what to do instead.
/// Operators that plumb cannot run are kept as UnsupportedOp; `require_supported` lists them.
///
/// Any file may be damaged or hostile. A reader runs no code from it, and checks each size against
/// the limits before it takes the memory. It gives a model, or an error that names the file, node
/// or tensor. A crash, or memory taken beyond the limits, is a bug.
Model load_model(const std::string& path, const LoadOptions& options = {});

}  // namespace plumb
