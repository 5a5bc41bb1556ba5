#pragma once

// The syntax of TIDL's config files. These functions accept any bytes without failing.

#include <string>
#include <string_view>
#include <vector>

namespace plumb::tidl {

/// A larger file is not taken for a config.
inline constexpr size_t kLargestConfigBytes = size_t{1} << 20U;

/// A line that is neither blank nor a comment.
struct ConfigLine {
  size_t number = 0;
  std::string key;    ///< What precedes the `=`, or else the first word.
  std::string value;  ///< Without its comment, and without quotes around it.

  /// It has an `=` with blanks on both sides. TIDL skips any other line.
  bool is_assignment = false;
};

/// Takes a file's bytes, as `decode_lines` does.
std::vector<ConfigLine> parse_config(std::string_view bytes);

/// Whether it is text in which a key names TIDL's network or data, however that key is spaced.
bool is_config(std::string_view bytes);

/// The items of a value that is a list, between blanks, commas or quotes.
std::vector<std::string> split_list(std::string_view value);

}  // namespace plumb::tidl
