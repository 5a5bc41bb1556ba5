#pragma once

// Dictionaries as JSON or Python writes them.

#include <string>
#include <string_view>
#include <vector>

#include "support/json.h"

namespace plumb::tidl {

/// Reads one dictionary, which may follow `NAME =`. Nothing is evaluated, so it fails on an
/// expression, and names its line. As in Python, a key's last value wins.
Json parse_dict(std::string_view text);

/// A value as a Python literal on one line.
std::string python_literal(const Json& value);

/// A dictionary as a Python literal, with a line for each key.
std::vector<std::string> dict_lines(const Json& dict);

}  // namespace plumb::tidl
