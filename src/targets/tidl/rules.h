#pragma once

#include "diagnose/integers/integer_under_test.h"

namespace plumb::tidl {

/// The causes of error that are specific to TIDL and, with an import config, the remedies and
/// advice that a config can express.
IntegerRules integer_rules(const Scheme& scheme);

}  // namespace plumb::tidl
