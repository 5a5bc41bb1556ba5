#pragma once

#include "candidates/dumps/dump.h"

namespace plumb::tidl {

/// TIDL's layer traces, with their layer_info.txt. They are tested against their documented formats
/// only.
const DumpFormat& trace_format();

}  // namespace plumb::tidl
