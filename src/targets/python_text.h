#pragma once

// Names from a model, written so that Python reads them back as they are.

#include <span>
#include <string>
#include <string_view>

namespace plumb {

/// A list of string literals, on one line.
std::string python_list(std::span<const std::string> texts);

/// A regular expression that matches `name` and nothing else. It has no control characters, and
/// does not start with a dash, which would make it a flag on a command line.
std::string python_pattern(std::string_view name);

}  // namespace plumb
