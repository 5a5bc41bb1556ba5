#pragma once

// The options that choose a precision, and those that say how a result is judged.

#include "cli/command.h"
#include "diagnose/check.h"
#include "graph/model.h"

namespace plumb::cli {

/// --precision, --layer-precision and --accumulate.
OptionGroup precision_options();

/// Empty at an integer precision, for which see `chosen_scheme`.
PrecisionRequest chosen_precision(const Arguments& arguments);

/// The graph at the chosen precision.
Graph with_chosen_precision(Graph graph, const Arguments& arguments);

Option reference_option();

/// --min-sqnr and --reference.
OptionGroup verdict_options();

/// All but the reference.
CheckOptions chosen_check(const Arguments& arguments);

/// Reads --reference, if it is given. Notes it if the model is an engine from another source.
std::optional<Graph> chosen_reference(Model& model, const Arguments& arguments);

/// The options of `group` that the user gave, as shell words, each after a space.
std::string repeat_options(const OptionGroup& group, const Arguments& arguments);

/// `plumb COMMAND` for the same model, data and precision.
std::string repeat_job(std::string_view command, const Arguments& arguments);

/// Gives the curable findings a `fix` command for the same model, data and precision.
void suggest_fix(CheckResult& result, const Arguments& arguments, const std::string& path);

}  // namespace plumb::cli
