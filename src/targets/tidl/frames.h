#pragma once

#include "data/sample_format.h"
#include "targets/tidl/config.h"

namespace plumb::tidl {

/// The data that a config names: an import config's for calibration, an inference config's to run.
/// TIDL's defaults for an inference config are one frame of a raw file of uint8.
Manifest frames_of(const Config& config);

/// Whether inData names data that `frames_of` can read, as opposed to TIDL's random input.
bool names_frames(const Config& config);

/// The type that inElementType selects.
DType pixel_type_of(const Config& config);

}  // namespace plumb::tidl
