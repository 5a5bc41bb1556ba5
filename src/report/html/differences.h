#pragma once

#include "buffers/diff.h"
#include "support/json.h"

namespace plumb {

/// The page's states for a diff: ACTUAL as it is and, where conversions were found, with them
/// undone. With `with_pictures`, a tensor that has the shape of one is also shown as one.
Json states_of(const DiffResult& result, bool with_pictures);

}  // namespace plumb
