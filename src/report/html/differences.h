#pragma once

#include "diagnose/buffers/diff.h"
#include "report/json_file.h"

namespace plumb {

/// The page's states for a diff: ACTUAL as it is and, where conversions were found, with them
/// undone. A tensor that has the shape of a picture is also shown as one.
Json states_of(const DiffResult& result);

}  // namespace plumb
