#pragma once

#include "graph/model.h"
#include "ops/plugins/plugin_set.h"

namespace plumb {

/// The last step of reading a model: gives each node that a plugin supplies its operator, and types
/// what follows from it. In an engine, those are only the nodes that were built with a plugin.
/// A node that is still missing its operator is told what is loaded.
void bind_plugins(Model& model, const PluginSet& plugins);

/// What an engine file must name, each once.
std::vector<PluginNeed> plugins_needed(const Model& model);

bool is_needed(const OpSpec& spec, const std::vector<PluginNeed>& needs);

}  // namespace plumb
