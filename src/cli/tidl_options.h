#pragma once

// What the commands do differently when MODEL is a TIDL import config.

#include "cli/command.h"
#include "graph/model.h"
#include "quantize/plan.h"
#include "shapes/inspection.h"

namespace plumb::cli {

/// Adds the precision and the data of the config, where the user has given none.
Arguments with_config_defaults(const Command& command, Arguments arguments);

/// Whether -o names a config to write, and not a model. Fails if that may not be written.
bool writes_config(const Arguments& arguments);

/// Writes to -o the config of MODEL, followed by the lines that give it the plan.
void write_config(const IntegerPlan& plan, const Invocation& invocation);

/// --csv and --weight-bits.
std::vector<Option> table_options();

/// Fails, before any work is done, if the table may not be written.
void require_sound_table(const Arguments& arguments);

/// Writes the table of layers, if --csv asks for it.
void write_chosen_table(const Model& model, const Inspection& inspection,
                        const Invocation& invocation);

}  // namespace plumb::cli
