#include "report/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace plumb {
namespace {

constexpr size_t kNarrowest = 40;
constexpr size_t kWidest = 100;
constexpr size_t kColumnGap = 2;

// Indexed by Style.
constexpr std::array<std::string_view, 6> kStyleCodes = {"", "1", "2", "1;32", "1;33", "1;31"};

size_t width_of(const Text& text) {
  size_t width = 0;
  for (const Span& span : text.spans()) {
    width += columns_of(printable(span.text));
  }
  return width;
}

Text reworded(const Text& text, Audience audience) {
  Text result;
  for (const Span& span : text.spans()) {
    result = {result, styled(worded(span.text, audience), span.style)};
  }
  return result;
}

/// A run without spaces, which may change style on the way.
struct Word {
  size_t spaces_before = 0;
  std::vector<Span> parts;
  size_t width = 0;
};

std::vector<Word> words_of(const Text& text) {
  std::vector<Word> words(1);
  for (const Span& span : text.spans()) {
    const std::string safe = printable(span.text);
    for (size_t start = 0; start < safe.size();) {
      const size_t end = std::min(safe.find(' ', start), safe.size());
      if (end > start) {
        words.back().parts.push_back({safe.substr(start, end - start), span.style});
        words.back().width += columns_of(words.back().parts.back().text);
        start = end;
        continue;
      }
      if (!words.back().parts.empty()) {
        words.emplace_back();
      }
      ++words.back().spaces_before;
      ++start;
    }
  }
  return words;
}

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

Text::Text(std::initializer_list<Text> parts) {
  for (const Text& part : parts) {
    spans_.insert(spans_.end(), part.spans_.begin(), part.spans_.end());
  }
}

Text styled(std::string text, Style style) {
  return Span{std::move(text), style};
}

TerminalTraits detect_terminal(std::FILE* stream) {
  const int descriptor = ::fileno(stream);
  if (::isatty(descriptor) == 0) {
    return {};
  }
  winsize window{};
  const bool has_size = ::ioctl(descriptor, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  const bool is_capable = environment("TERM") != "dumb";
  return {.colour = is_capable && environment("NO_COLOR").empty(),
          .interactive = is_capable,
          .width = has_size ? std::clamp<size_t>(window.ws_col, kNarrowest, kWidest) : kWidest};
}

void Terminal::line(const Text& text, size_t indent) {
  write(std::string(indent, ' ') + render(reworded(text, traits_.audience)));
}

void Terminal::paragraph(const Text& text, size_t indent, size_t hanging) {
  std::string row(indent, ' ');
  size_t used = indent;
  bool has_words = false;
  for (const Word& word : words_of(reworded(text, traits_.audience))) {
    if (has_words && traits_.width > 0 && used + word.spaces_before + word.width > traits_.width) {
      write(row);
      used = indent + hanging;
      row.assign(used, ' ');
    } else {
      used += word.spaces_before;
      row.append(word.spaces_before, ' ');
    }
    for (const Span& part : word.parts) {
      row += paint(part.text, part.style);
    }
    used += word.width;
    has_words = true;
  }
  write(row);
}

void Terminal::table(const Table& table, size_t indent) {
  std::vector<Text> heading;
  std::vector<size_t> widths;
  for (const Column& column : table.columns) {
    heading.push_back(styled(column.title, Style::Bold));
    widths.push_back(width_of(heading.back()));
  }
  const bool has_heading =
      std::any_of(widths.begin(), widths.end(), [](size_t w) { return w > 0; });
  for (const std::vector<Text>& cells : table.rows) {
    for (size_t i = 0; i < cells.size(); ++i) {
      widths.at(i) = std::max(widths.at(i), width_of(cells[i]));
    }
  }

  const auto write_row = [&](const std::vector<Text>& cells) {
    std::string row(indent, ' ');
    for (size_t i = 0; i < cells.size(); ++i) {
      const size_t padding = widths[i] - width_of(cells[i]);
      const size_t before = table.columns[i].align == Align::Right ? padding : 0;
      row.append(before, ' ').append(render(cells[i])).append(padding - before + kColumnGap, ' ');
    }
    write(row);
  };
  if (has_heading) {
    write_row(heading);
  }
  std::for_each(table.rows.begin(), table.rows.end(), write_row);
}

void Terminal::note(std::string_view text) {
  paragraph({styled("note:", Style::Dim), " ", std::string(text)}, 0, 2);
}

void Terminal::warning(std::string_view text) {
  paragraph({styled("warning:", Style::Warning), " ", std::string(text)}, 0, 2);
}

void Terminal::error(std::string_view message) {
  const auto take_line = [&] {
    const size_t end = std::min(message.find('\n'), message.size());
    const std::string_view first = message.substr(0, end);
    message.remove_prefix(std::min(end + 1, message.size()));
    return std::string(first);
  };
  paragraph({styled("error:", Style::Bad), " ", take_line()}, 0, 2);
  while (!message.empty()) {
    paragraph(take_line(), 2, 2);
  }
}

std::string Terminal::paint(const std::string& text, Style style) const {
  if (!traits_.colour || style == Style::Plain || text.empty()) {
    return text;
  }
  return fmt::format("\x1b[{}m{}\x1b[0m", kStyleCodes.at(static_cast<size_t>(style)), text);
}

std::string Terminal::render(const Text& text) const {
  std::string rendered;
  for (const Span& span : text.spans()) {
    rendered += paint(printable(span.text), span.style);
  }
  return rendered;
}

void Terminal::write(std::string row) {
  row.erase(row.find_last_not_of(' ') + 1);
  row += '\n';
  std::fputs(row.c_str(), stream_);
  // Flushed at once, so that results and errors reach a shared log in the order of printing.
  std::fflush(stream_);
}

}  // namespace plumb
