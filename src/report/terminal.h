#pragma once

#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>
#include "report/wording.h"
#include "support/printable.h"

namespace plumb {

inline constexpr size_t kIndent = 2;
/// Lines under a verdict start where its text does, after "PASS  ".
inline constexpr size_t kVerdictIndent = 6;

enum class Style : uint8_t { Plain, Bold, Dim, Good, Warning, Bad };

struct Span {
  std::string text;
  Style style = Style::Plain;
};

/// Words to print, parts of which may be styled: `{styled("FAIL", Style::Bad), "  logits: NaN"}`.
class Text {
 public:
  Text() = default;
  Text(std::string text) : spans_{Span{std::move(text)}} {}
  Text(const char* text) : Text(std::string(text)) {}
  Text(Span span) : spans_{std::move(span)} {}
  Text(std::initializer_list<Text> parts);

  const std::vector<Span>& spans() const { return spans_; }

 private:
  std::vector<Span> spans_;
};

Text styled(std::string text, Style style);

enum class Align : uint8_t { Left, Right };

struct Column {
  std::string title;
  Align align = Align::Left;
};

/// If no column has a title, there is no heading.
struct Table {
  std::vector<Column> columns;
  std::vector<std::vector<Text>> rows;
};

struct TerminalTraits {
  bool colour = false;
  bool interactive = false;  ///< A line can be rewritten in place.
  size_t width = 0;          ///< Where paragraphs wrap; 0 for nowhere, which suits logs and grep.
  Audience audience = Audience::Shell;
};

/// What `stream` is connected to. NO_COLOR and TERM=dumb are respected.
TerminalTraits detect_terminal(std::FILE* stream);

/// Prints for people. All text passes through `printable` and, outside tables, `worded`.
class Terminal {
 public:
  explicit Terminal(std::FILE* stream) : Terminal(stream, detect_terminal(stream)) {}
  Terminal(std::FILE* stream, TerminalTraits traits) : stream_(stream), traits_(traits) {}

  /// Never wrapped, so a command can be copied from it.
  void line(const Text& text = {}, size_t indent = 0);

  /// Wrapped between words. Lines after the first are indented by `hanging` more.
  void paragraph(const Text& text, size_t indent = 0, size_t hanging = 0);

  void table(const Table& table, size_t indent = 0);

  /// Paragraphs that begin "note: " and "warning: ".
  void note(std::string_view text);
  void warning(std::string_view text);

  /// "error: ", and a message whose own line breaks are kept.
  void error(std::string_view message);

 private:
  std::string paint(const std::string& text, Style style) const;
  std::string render(const Text& text) const;
  void write(std::string row);

  std::FILE* stream_;
  TerminalTraits traits_;
};

}  // namespace plumb
