#include "surgery/replacement.h"

#include <optional>

#include "support/error.h"
#include "support/parse_number.h"
#include "support/text.h"

namespace plumb {
namespace {

bool is_enclosed(std::string_view text, char open, char close) {
  return text.size() >= 2 && text.front() == open && text.back() == close;
}

std::string_view inside(std::string_view text) {
  return text.substr(1, text.size() - 2);
}

/// Splits at the commas that are in no brackets or quotes.
std::vector<std::string_view> split_items(std::string_view text) {
  std::vector<std::string_view> items;
  char closer = 0;
  size_t start = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (closer != 0) {
      closer = text[i] == closer ? '\0' : closer;
    } else if (text[i] == '[' || text[i] == '"') {
      closer = text[i] == '[' ? ']' : '"';
    } else if (text[i] == ',') {
      items.push_back(trimmed(text.substr(start, i - start)));
      start = i + 1;
    }
  }
  if (closer != 0) {
    fail(ErrorKind::Usage, "a closing {} is missing", closer);
  }
  if (!items.empty() || !trimmed(text).empty()) {
    items.push_back(trimmed(text.substr(start)));
  }
  return items;
}

template <typename T>
std::optional<std::vector<T>> parse_numbers(const std::vector<std::string_view>& items) {
  std::vector<T> numbers;
  for (const std::string_view item : items) {
    const std::optional<T> number = parse_number<T>(item);
    if (!number) {
      return std::nullopt;
    }
    numbers.push_back(*number);
  }
  return numbers;
}

AttributeValue parse_value(std::string_view text) {
  if (is_enclosed(text, '[', ']')) {
    const std::vector<std::string_view> items = split_items(inside(text));
    if (auto integers = parse_numbers<int64_t>(items)) {
      return std::move(*integers);
    }
    if (auto floats = parse_numbers<float>(items)) {
      return std::move(*floats);
    }
    fail(ErrorKind::Usage, "a list may hold only numbers; found {}", text);
  }
  if (const std::optional<int64_t> integer = parse_number<int64_t>(text)) {
    return *integer;
  }
  if (const std::optional<float> real = parse_number<float>(text)) {
    return *real;
  }
  return std::string(is_enclosed(text, '"', '"') ? inside(text) : text);
}

Replacement::Argument parse_argument(std::string_view text) {
  if (text.empty() || text == "_") {
    return Replacement::Omitted{};
  }
  if (const std::optional<size_t> number =
          text.front() == '#' ? parse_number<size_t>(text.substr(1)) : std::nullopt) {
    return *number;
  }
  const AttributeValue value = parse_value(text);
  if (const auto* integers = std::get_if<std::vector<int64_t>>(&value)) {
    return Tensor::vector(*integers);
  }
  if (const auto* floats = std::get_if<std::vector<float>>(&value)) {
    return Tensor::vector(*floats);
  }
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    return Tensor::scalar(*integer);
  }
  if (const auto* real = std::get_if<float>(&value)) {
    return Tensor::scalar(*real);
  }
  return std::get<std::string>(value);
}

void parse_items(std::string_view text, Replacement& replacement) {
  for (const std::string_view item : split_items(text)) {
    const size_t equals = item.starts_with('"') ? std::string_view::npos : item.find('=');
    if (equals == std::string_view::npos) {
      replacement.arguments.push_back(parse_argument(item));
    } else {
      replacement.attributes.set(trimmed(item.substr(0, equals)),
                                 parse_value(trimmed(item.substr(equals + 1))));
    }
  }
}

}  // namespace

Replacement parse_replacement(const std::string& text) {
  const size_t equals = text.find('=');
  const std::string_view call =
      equals == std::string::npos ? "" : trimmed(std::string_view(text).substr(equals + 1));
  const size_t open = std::min(call.find('('), call.size());
  const std::string_view name = trimmed(call.substr(0, open));
  if (equals == 0 || name.empty() || (open < call.size() && call.back() != ')')) {
    fail(ErrorKind::Usage,
         "a replacement is PATTERN=OPERATOR or PATTERN=OPERATOR(...), such as "
         "'upsample=Resize(mode=nearest)'; found '{}'",
         text);
  }
  Replacement replacement{.pattern =
                              std::string(trimmed(std::string_view(text).substr(0, equals)))};
  const size_t colons = name.rfind("::");
  replacement.domain = colons == std::string_view::npos ? "" : name.substr(0, colons);
  replacement.type = colons == std::string_view::npos ? name : name.substr(colons + 2);
  if (open < call.size()) {
    within(text, [&] { parse_items(inside(call.substr(open)), replacement); });
  }
  return replacement;
}

}  // namespace plumb
