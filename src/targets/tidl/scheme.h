#pragma once

#include <optional>

#include "quantize/scheme.h"
#include "targets/tidl/settings.h"

namespace plumb::tidl {

/// The request within TIDL's limits. With an import config, only what TIDL itself would do with
/// that is done; what the request asks for wins.
Scheme scheme_for(const PrecisionRequest& precision, const QuantizerRequest& request,
                  std::optional<Settings> config = {});

/// The config that one of those schemes rehearses, if any.
const std::optional<Settings>& config_of(const Scheme& scheme);

/// The same scheme, rehearsing another config.
Scheme with_config(Scheme scheme, Settings config);

/// How a config's calibrationOption has ranges chosen.
Calibration calibration_of(const Settings& config);

}  // namespace plumb::tidl
