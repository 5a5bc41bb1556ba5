#pragma once

#include <cstdint>

#include <string>
#include <string_view>

namespace plumb {

/// Who reads a message.
enum class Audience : uint8_t { Shell, Program };

/// The library's messages name an option as <<min-sqnr>> or <<precision int8>>, and a job as
/// <<plumb fix>>. This spells them as flags and commands, or as keywords and functions. Any other
/// text in such brackets is left as it is.
std::string worded(std::string_view message, Audience audience);

}  // namespace plumb
