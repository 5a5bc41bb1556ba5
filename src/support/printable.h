#pragma once

#include <string>
#include <string_view>

namespace plumb {

/// `text` with control characters and broken UTF-8 spelled out, as in "\x1b", so that a name from
/// a file cannot move the cursor or forge a line.
std::string printable(std::string_view text);

/// How many columns of a terminal printable text takes.
size_t columns_of(std::string_view text);

}  // namespace plumb
