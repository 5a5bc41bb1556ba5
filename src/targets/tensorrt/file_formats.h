#pragma once

#include "candidates/dumps/dump.h"
#include "data/sample_format.h"

namespace plumb {

/// The JSON of Polygraphy's --save-inputs.
const SampleFormat& polygraphy_input_format();

/// Reads trtexec's JSON and raw files, and Polygraphy's JSON. Writes Polygraphy's JSON.
const DumpFormat& tensorrt_dump_format();

}  // namespace plumb
