#pragma once

#include "buffers/diff.h"
#include "support/json.h"

namespace plumb {

/// The page's states for a diff: ACTUAL as is, and with any conversions undone. With
/// `with_pictures`, tensors that are shaped like images get thumbnails.
Json states_of(const DiffResult& result, bool with_pictures);

}  // namespace plumb
