#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plumb {

/// The cells of one line, without their quotes. Fails if a quote is misplaced or left open.
std::vector<std::string> parse_csv_row(std::string_view line, char delimiter);

}  // namespace plumb
