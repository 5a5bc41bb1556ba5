#pragma once

// The option groups that commands share, each with the functions that act on it.

#include <memory>

#include "cli/command.h"
#include "data/open_samples.h"
#include "graph/model.h"
#include "ops/plugins/plugin_set.h"

namespace plumb::cli {

/// Whether the user gave the option, and not only a config.
inline bool is_from_user(const Arguments& arguments, const std::string& option) {
  return arguments.has(option) && !arguments.is_implied(option);
}

/// MODEL, --weights, --output and --plugin.
OptionGroup model_options();
PluginSet chosen_plugins(const Arguments& arguments);

/// MODEL as it was read, cut down to the tensors of --output if there are any.
Model load_chosen_model(const Arguments& arguments);

/// The same, only to be described: a Caffe network may lack its weights, or have sizes that misfit.
Model load_model_to_describe(const Arguments& arguments);

/// `load_chosen_model`, simplified. Nothing of the graph as it was read stays in memory.
Model load_simplified_model(const Arguments& arguments);

/// --input, --shape, --round-inputs and the flags for pictures.
OptionGroup data_options();
DataOptions chosen_data(const Arguments& arguments, const Model& model);

/// The same for a verdict: --calibrate stands in for --input, and wide floats may be rounded.
DataOptions judged_data(const Arguments& arguments, const Model& model);

/// The model's own way of preparing pictures, except where a flag says otherwise.
ImageOptions chosen_pictures(const Arguments& arguments, const Model& model);

/// --threads.
OptionGroup runtime_options();
int chosen_threads(const Arguments& arguments);

/// Prints the notes, and adds them to the report's "notes", which then exists even if it is empty.
void report_notes(const Invocation& invocation, const std::vector<std::string>& notes);

/// The same for several lists, set off from what came before by an empty line.
void report_notes_apart(const Invocation& invocation,
                        const std::vector<std::vector<std::string>>& lists);

}  // namespace plumb::cli
