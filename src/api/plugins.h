#pragma once

#include <string>
#include <vector>

#include "ops/plugins/plugin_set.h"

struct plumb_plugin;  // NOLINT(readability-identifier-naming): the name is C's.

namespace plumb {

/// Loads a shared library, which runs its code. It stays loaded while any of its operators is used.
void add_plugin_file(PluginSet& plugins, const std::string& path);

/// Adds operators that are part of this program.
void add_plugin_table(PluginSet& plugins, const plumb_plugin& table);

}  // namespace plumb
