#pragma once

// Protobuf's text format, read without a schema: every fork of a framework adds fields of its own,
// and an importer must see them, with their lines, to tell whether they matter.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/limits.h"

namespace plumb {

/// `name: value` or `name { fields }`. A list, `name: [a, b]`, reads as one field for each item.
struct TextField {
  std::string name;
  std::string value;  ///< As written; a string is without its quotes, and its escapes are undone.
  std::vector<TextField> fields;
  int line = 0;
  bool is_block = false;
};

inline constexpr int kMaxTextFields = 4'000'000;

/// The whole text as one nameless block. Fails with the line of the first mistake.
TextField parse_text_format(std::string_view text, const Limits& limits = {});

/// A value as a bool, in any of the format's spellings. Nothing if it is none of them.
std::optional<bool> parse_truth(std::string_view value);

/// The first word after any byte order mark and comments, by which a file's kind can be told.
std::string first_field_name(std::string_view text);

}  // namespace plumb
