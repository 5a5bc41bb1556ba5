#pragma once

#include "diagnose/integers/integer_under_test.h"

namespace plumb::tidl {

/// TIDL's own causes and, for an import config, the remedies and advice that it can express.
IntegerRules integer_rules(const Scheme& scheme);

}  // namespace plumb::tidl
