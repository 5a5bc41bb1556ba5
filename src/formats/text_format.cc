#include "formats/text_format.h"

#include <algorithm>
#include <charconv>

#include "formats/text_file.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '.' || c == '-' || c == '+';
}

class Parser {
 public:
  Parser(std::string_view text, const Limits& limits) : rest_(text), limits_(limits) {}

  TextField parse() {
    TextField root{.line = 1, .is_block = true};
    while (!at_end()) {
      read_field(root, 0);
    }
    return root;
  }

  std::string_view take_word() {
    skip_blanks();
    const auto* end = std::find_if_not(rest_.begin(), rest_.end(), is_word_character);
    return take(static_cast<size_t>(end - rest_.begin()));
  }

 private:
  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_blanks() {
    while (!rest_.empty()) {
      if (rest_.front() == '#') {
        take(rest_.find_first_of("\r\n"));
      } else if (std::string_view(" \t\r\n\f\v").find(rest_.front()) != std::string_view::npos) {
        line_ += take(1) == "\n" ? 1 : 0;
      } else {
        return;
      }
    }
  }

  bool at_end() {
    skip_blanks();
    return rest_.empty();
  }

  bool accept(char symbol) {
    const bool is_next = !at_end() && rest_.front() == symbol;
    take(is_next ? 1 : 0);
    return is_next;
  }

  [[noreturn]] void fail_expecting(std::string_view expected) {
    std::string found = "the end of the file";
    if (!at_end()) {
      const auto byte = static_cast<unsigned char>(rest_.front());
      found = byte > ' ' && byte <= '~' ? fmt::format("'{}'", rest_.front())
                                        : fmt::format("the byte 0x{:02x}", byte);
    }
    fail(ErrorKind::Malformed, "line {}: expected {}, found {}", line_, expected, found);
  }

  void read_field(TextField& parent, int depth) {
    const std::string_view name = take_word();
    if (name.empty()) {
      fail_expecting("the name of a field");
    }
    const bool has_colon = accept(':');
    if (!accept('[')) {
      read_value(parent, name, has_colon, depth);
    } else if (!accept(']')) {
      read_value(parent, name, true, depth);
      while (!accept(']')) {
        if (!accept(',')) {
          fail_expecting("',' or ']'");
        }
        read_value(parent, name, true, depth);
      }
    }
    if (!accept(',')) {
      accept(';');
    }
  }

  void read_value(TextField& parent, std::string_view name, bool may_be_scalar, int depth) {
    if (++field_count_ > kMaxTextFields) {
      fail(ErrorKind::Limit, "it has more than {} fields", with_commas(kMaxTextFields));
    }
    skip_blanks();
    TextField field{.name = std::string(name), .line = line_};
    if (accept('{')) {
      read_block(field, '}', depth + 1);
    } else if (accept('<')) {
      read_block(field, '>', depth + 1);
    } else if (!may_be_scalar) {
      fail_expecting(fmt::format("':' or '{{' after '{}'", name));
    } else if (at_quote()) {
      while (at_quote()) {
        read_string(field.value);
      }
    } else if (field.value = take_word(); field.value.empty()) {
      fail_expecting(fmt::format("a value for '{}'", name));
    }
    parent.fields.push_back(std::move(field));
  }

  void read_block(TextField& block, char closer, int depth) {
    limits_.require_nesting(depth, fmt::format("line {}: blocks", line_));
    block.is_block = true;
    while (!accept(closer)) {
      if (at_end()) {
        fail(ErrorKind::Malformed,
             "line {}: the block '{}' is never closed; is the file cut short?", block.line,
             block.name);
      }
      read_field(block, depth);
    }
  }

  bool at_quote() { return !at_end() && (rest_.front() == '"' || rest_.front() == '\''); }

  void read_string(std::string& value) {
    const char quote = take(1).front();
    while (!rest_.empty() && rest_.front() != '\n') {
      const char c = take(1).front();
      if (c == quote) {
        return;
      }
      value += c == '\\' && !rest_.empty() ? take_escaped() : c;
    }
    fail(ErrorKind::Malformed, "line {}: a string has no closing quote", line_);
  }

  char take_escaped() {
    const bool is_hex = rest_.front() == 'x';
    const std::string_view digits = is_hex ? rest_.substr(1, 2) : rest_.substr(0, 3);
    unsigned code = 0;
    const auto parsed =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, is_hex ? 16 : 8);
    if (parsed.ec == std::errc()) {
      take(static_cast<size_t>(parsed.ptr - rest_.data()));
      return static_cast<char>(code);
    }
    const char letter = take(1).front();
    const size_t known = std::string_view("abfnrtv").find(letter);
    return known == std::string_view::npos ? letter : std::string_view("\a\b\f\n\r\t\v")[known];
  }

  std::string_view rest_;
  Limits limits_;
  int line_ = 1;
  int field_count_ = 0;
};

}  // namespace

TextField parse_text_format(std::string_view text, const Limits& limits) {
  return Parser(decode_text(text), limits).parse();
}

std::optional<bool> parse_truth(std::string_view value) {
  const std::string word = lowercase(value);
  if (word == "true" || word == "t" || word == "1") {
    return true;
  }
  if (word == "false" || word == "f" || word == "0") {
    return false;
  }
  return std::nullopt;
}

std::string first_field_name(std::string_view text) {
  return std::string(Parser(decode_start(text), {}).take_word());
}

}  // namespace plumb
