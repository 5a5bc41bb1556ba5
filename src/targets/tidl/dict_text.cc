#include "targets/tidl/dict_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "support/error.h"
#include "support/text.h"

namespace plumb::tidl {
namespace {

constexpr int kDeepestLiteral = 8;
constexpr size_t kMostItems = 1000;
constexpr size_t kLongestExcerpt = 60;
constexpr std::string_view kWordLetters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.+-";

/// The JSON for a word that is a number or a constant in either language.
std::string word_as_json(std::string_view word) {
  if (word == "True" || word == "False" || word == "None") {
    return word == "None" ? "null" : lowercase(word);
  }
  word.remove_prefix(word.starts_with('+') ? 1 : 0);
  return fmt::format("{}{}{}", word.starts_with('.') ? "0" : "", word,
                     word.ends_with('.') ? "0" : "");
}

/// The JSON for a backslash and `letter` in a string. Nothing for an escape that JSON lacks.
std::optional<std::string> escape_as_json(char letter) {
  const auto is_one_of = [&](std::string_view letters) {
    return letters.find(letter) != std::string_view::npos;
  };
  if (is_one_of("\"\\/bfnrtu")) {
    return std::string{'\\', letter};
  }
  if (is_one_of("'\nx")) {
    return letter == 'x' ? "\\u00" : letter == '\'' ? "'" : "";
  }
  return is_one_of("01234567avNU") ? std::nullopt : std::optional(std::string{'\\', '\\', letter});
}

/// Follows Python's brackets, quotes and comments. The JSON library reads numbers and escapes.
class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : text_(text) {}

  Json dictionary() {
    const size_t start = skip_blanks();
    if (word().empty() || !take('=')) {
      at_ = start;
    }
    if (!take('{')) {
      refuse("a dictionary, such as {'tensor_bits': 8}");
    }
    Json dict = entries(1);
    if (skip_blanks() != text_.size()) {
      refuse("nothing after the dictionary");
    }
    return dict;
  }

 private:
  char next() const { return at_ < text_.size() ? text_[at_] : '\0'; }

  size_t skip_blanks() {
    for (;;) {
      at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
      if (next() != '#') {
        return at_;
      }
      at_ = text_.find('\n', at_);
    }
  }

  bool take(char letter) {
    skip_blanks();
    const bool is_next = next() == letter;
    at_ += is_next ? 1 : 0;
    return is_next;
  }

  std::string_view word() {
    const size_t start = at_;
    at_ = std::min(text_.find_first_not_of(kWordLetters, at_), text_.size());
    return text_.substr(start, at_ - start);
  }

  [[noreturn]] void refuse(std::string_view expected, std::string_view advice = "") const {
    const std::string_view before = text_.substr(0, at_);
    const std::string_view rest = text_.substr(at_, kLongestExcerpt);
    fail(ErrorKind::Malformed, "line {}: expected {}, found {}{}",
         std::count(before.begin(), before.end(), '\n') + 1, expected,
         rest.empty() ? "the end" : fmt::format("`{}`", trimmed(rest.substr(0, rest.find('\n')))),
         advice);
  }

  [[noreturn]] void refuse_expression(std::string_view expected) const {
    refuse(expected,
           at_ == text_.size()
               ? ""
               : ". plumb runs no Python, so it cannot work out a variable or an expression; "
                 "write its value, or save the dictionary with json.dump");
  }

  /// Reads items up to `close`. The last may have a comma too.
  template <typename Read>
  void items(char close, int depth, Read read) {
    for (size_t count = 0; !take(close); ++count) {
      if (count == kMostItems || depth > kDeepestLiteral) {
        refuse(fmt::format("at most {} items, in at most {} levels", kMostItems, kDeepestLiteral));
      }
      read();
      if (!take(',') && next() != close) {
        refuse_expression(fmt::format("a comma or {}", close));
      }
    }
  }

  Json entries(int depth) {
    Json dict = Json::object();
    items('}', depth, [&] {
      if (!is_at_string()) {
        refuse_expression("a key in quotes");
      }
      const std::string key = strings();
      if (!take(':')) {
        refuse_expression("a colon");
      }
      dict[key] = value(depth);
    });
    return dict;
  }

  Json sequence(char close, int depth) {
    Json list = Json::array();
    bool has_comma = false;
    items(close, depth, [&] {
      list.push_back(value(depth));
      skip_blanks();
      has_comma = has_comma || next() == ',';
    });
    // Parentheses without a comma only group, as around a string of several lines.
    return close == ')' && list.size() == 1 && !has_comma ? list.front() : list;
  }

  Json value(int depth) {
    if (take('{')) {
      return entries(depth + 1);
    }
    if (take('[')) {
      return sequence(']', depth + 1);
    }
    if (take('(')) {
      return sequence(')', depth + 1);
    }
    if (is_at_string()) {
      return strings();
    }
    const size_t start = at_;
    Json scalar = Json::parse(word_as_json(word()), nullptr, /*allow_exceptions=*/false);
    if (scalar.is_discarded()) {
      at_ = start;
      refuse_expression("a number, a string, True, False or None");
    }
    return scalar;
  }

  bool is_at_string() {
    const std::string_view rest = text_.substr(skip_blanks());
    const std::string_view quote = rest.substr(rest.starts_with('r') ? 1 : 0);
    return quote.starts_with('"') || quote.starts_with('\'');
  }

  /// Python joins strings that follow each other.
  std::string strings() {
    std::string joined;
    while (is_at_string()) {
      const size_t start = at_;
      const Json text =
          Json::parse(string_as_json().value_or(""), nullptr, /*allow_exceptions=*/false);
      if (!text.is_string()) {
        at_ = start;
        refuse("a string in UTF-8 that ends on its line, with only the escapes that JSON has");
      }
      joined += text.get<std::string>();
    }
    return joined;
  }

  std::optional<std::string> string_as_json() {
    const bool is_raw = take('r');
    const char quote = text_[at_++];
    std::string json = "\"";
    for (; next() != quote; ++at_) {
      if (next() == '\n' || at_ + 1 >= text_.size()) {
        return std::nullopt;
      }
      if (next() != '\\') {
        json += next() == '"' ? "\\\"" : next() == '\t' ? "\\t" : std::string(1, next());
      } else if (is_raw) {
        json += "\\\\";
      } else if (const std::optional<std::string> escape = escape_as_json(text_[++at_])) {
        json += *escape;
      } else {
        return std::nullopt;
      }
    }
    ++at_;
    return json + '"';
  }

  std::string_view text_;
  size_t at_ = 0;
};

std::vector<std::string> literal_items(const Json& container) {
  std::vector<std::string> items;
  for (const auto& item : container.items()) {
    items.push_back((container.is_object() ? json_text(item.key()) + ": " : "") +
                    python_literal(item.value()));
  }
  return items;
}

}  // namespace

Json parse_dict(std::string_view text) {
  return LiteralReader(text).dictionary();
}

std::string python_literal(const Json& value) {
  if (value.is_structured()) {
    const std::string items = join(literal_items(value), ", ");
    return value.is_object() ? "{" + items + "}" : "[" + items + "]";
  }
  if (value.is_boolean()) {
    return value.get<bool>() ? "True" : "False";
  }
  return value.is_null() ? "None" : json_text(value);
}

std::vector<std::string> dict_lines(const Json& dict) {
  std::vector<std::string> lines = {"{"};
  for (const std::string& item : literal_items(dict)) {
    lines.push_back(fmt::format("    {},", item));
  }
  lines.emplace_back("}");
  return lines;
}

}  // namespace plumb::tidl
