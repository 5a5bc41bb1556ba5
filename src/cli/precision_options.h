#pragma once

// The options that choose a precision, and those that say how a result is judged.

#include "cli/command.h"
#include "diagnose/check.h"

namespace plumb::cli {

/// --precision, --layer-precision and --accumulate.
OptionGroup precision_options();
PrecisionRequest chosen_precision(const Arguments& arguments);

/// The graph at the chosen precision.
Graph with_chosen_precision(Graph graph, const Arguments& arguments);

/// --min-sqnr and --reference.
OptionGroup verdict_options();

/// Reads the reference, if one is named.
CheckOptions chosen_check(const Arguments& arguments);

}  // namespace plumb::cli
