#pragma once

// The options with which `eval` and `fix` measure accuracy.

#include "cli/command.h"
#include "compare/accuracy/scorer.h"

namespace plumb::cli {

/// --labels, and the flags that say how outputs are read.
OptionGroup scoring_options();
ScoringOptions chosen_scoring(const Arguments& arguments, const DataOptions& data);

}  // namespace plumb::cli
