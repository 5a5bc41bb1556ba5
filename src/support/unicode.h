#pragma once

#include <string>
#include <string_view>

namespace plumb {

/// The bytes of a text file, in UTF-8 if they were in UTF-16. Byte order marks are dropped.
std::string decoded(std::string_view bytes);

std::string from_latin1(std::string_view bytes);

}  // namespace plumb
