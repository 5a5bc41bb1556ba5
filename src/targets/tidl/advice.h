#pragma once

#include "targets/target.h"

namespace plumb::tidl {

/// The lines of an import config or the dictionary of options, whichever the user gave, and both
/// if they gave neither.
Advice advise(const Export& model);

}  // namespace plumb::tidl
