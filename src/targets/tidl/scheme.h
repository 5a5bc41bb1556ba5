#pragma once

#include <optional>

#include "quantize/scheme.h"
#include "targets/tidl/settings.h"

namespace plumb::tidl {

/// The scheme for the request, within TIDL's limits. With an import config, it simulates only what
/// TIDL would do with that config, except where the request overrides it. Without one, it has
/// TIDL's arithmetic but plumb's calibration and tuning, and nothing is folded.
Scheme scheme_for(const PrecisionRequest& precision, const QuantizerRequest& request,
                  std::optional<Settings> config = {});

/// The import config that a TIDL scheme simulates, if any.
const std::optional<Settings>& config_of(const Scheme& scheme);

/// The same scheme, simulating another config.
Scheme with_config(Scheme scheme, Settings config);

/// The calibration method that a config's calibrationOption selects.
Calibration calibration_of(const Settings& config);

}  // namespace plumb::tidl
