#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plumb {

/// A text file's bytes as UTF-8. A byte order mark says how they are encoded, and is dropped.
/// Without one they are left as they are. No encoding is guessed.
std::string decode_text(std::string_view bytes);

/// The same for the first MiB only, which is enough to tell what kind of file it is.
std::string decode_start(std::string_view bytes);

struct TextLine {
  size_t number = 0;  ///< From 1.
  std::string text;   ///< Without its line ending.
};

/// The lines of a text file that are not blank. LF, CRLF and CR each end a line.
std::vector<TextLine> decode_lines(std::string_view bytes);

}  // namespace plumb
