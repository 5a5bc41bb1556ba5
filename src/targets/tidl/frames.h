#pragma once

#include "data/sample_format.h"
#include "targets/tidl/config.h"

namespace plumb::tidl {

/// The data that a config names: an import config's for calibration, an inference config's to run.
Manifest frames_of(const Config& config);

/// Whether inData names what `frames_of` can give, and TIDL would not make up its data.
bool names_frames(const Config& config);

/// By inElementType.
DType pixel_type_of(const Config& config);

}  // namespace plumb::tidl
