#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plumb {

std::string join(std::span<const std::string> parts, std::string_view separator);

/// The parts of `text` between any of the characters of `separators`. Empty parts are left out.
std::vector<std::string> split(std::string_view text, std::string_view separators);

/// `text` with `to` in place of every `from`. An empty `from` changes nothing.
std::string replaced(std::string_view text, std::string_view from, std::string_view to);

/// Without the ASCII white space at its ends.
std::string_view trimmed(std::string_view text);

/// "a, b and c". Beyond `most` items, the rest are counted: "a, b and 5 more".
std::string listed(std::span<const std::string> items, size_t most = 6);

/// "1 node", "1,200 nodes".
std::string counted(int64_t count, std::string_view noun);

/// "65,504".
std::string with_commas(int64_t number);

/// A measured value as people write it: 13.4, 660,000, 1e-12, -inf.
std::string readable(double number);

/// ASCII letters in lower case.
std::string lowercase(std::string_view text);

/// `word` as one word of a POSIX shell command, quoted only if it needs to be.
std::string shell_word(std::string_view word);

/// Whether all of `text` matches `pattern`, in which `*` is any run of characters and `?` any one.
bool glob_matches(std::string_view pattern, std::string_view text);

}  // namespace plumb
