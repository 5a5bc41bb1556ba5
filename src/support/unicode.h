#pragma once

#include <string>
#include <string_view>

namespace plumb {

/// The bytes of a text file, in UTF-8 if they were in UTF-16. A byte order mark is kept.
std::string decoded(std::string_view bytes);

std::string from_latin1(std::string_view bytes);

/// Without the blanks at its ends, which include the invisible ones that editors leave.
std::string_view trimmed(std::string_view text);

}  // namespace plumb
