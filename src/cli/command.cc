#include "cli/command.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "support/parse_number.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

template <typename Number>
std::optional<Number> parse_signed(std::string_view text) {
  return parse_number<Number>(text.substr(text.starts_with('+') ? 1 : 0));
}

double parse_ratio(const std::string& option, std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<double> top = parse_signed<double>(text.substr(0, slash));
  const std::optional<double> bottom =
      slash == std::string_view::npos ? 1.0 : parse_signed<double>(text.substr(slash + 1));
  if (!top || !bottom || !std::isfinite(*top / *bottom)) {
    fail(ErrorKind::Usage, "{}: expected a finite number, found '{}'", option, text);
  }
  return *top / *bottom;
}

}  // namespace

void Arguments::add(const std::string& name, std::string value) {
  values_[name].push_back(std::move(value));
}

void Arguments::imply(const std::string& name, std::string value) {
  if (!has(name)) {
    add(name, std::move(value));
    implied_.insert(name);
  }
}

std::vector<std::string> Arguments::all(const std::string& name) const {
  return has(name) ? values_.at(name) : std::vector<std::string>();
}

std::string Arguments::text(const std::string& name, const std::string& fallback) const {
  return has(name) ? values_.at(name).back() : fallback;
}

std::optional<int64_t> Arguments::integer(const std::string& name, int64_t least,
                                          int64_t most) const {
  if (!has(name)) {
    return std::nullopt;
  }
  const std::optional<int64_t> value = parse_signed<int64_t>(text(name));
  if (!value || *value < least || *value > most) {
    fail(ErrorKind::Usage, "{}: expected a whole number from {} to {}, found '{}'", name,
         with_commas(least), with_commas(most), text(name));
  }
  return value;
}

std::optional<double> Arguments::number(const std::string& name) const {
  return has(name) ? std::optional(parse_ratio(name, text(name))) : std::nullopt;
}

std::vector<double> Arguments::numbers(const std::string& name) const {
  constexpr std::string_view kSeparators = ", []()";
  const std::string list = text(name);
  std::vector<double> values;
  for (size_t start = list.find_first_not_of(kSeparators); start != std::string::npos;) {
    const size_t end = std::min(list.find_first_of(kSeparators, start), list.size());
    values.push_back(parse_ratio(name, std::string_view(list).substr(start, end - start)));
    start = list.find_first_not_of(kSeparators, end);
  }
  if (has(name) && values.empty()) {
    fail(ErrorKind::Usage, "{}: expected numbers such as 1,2,3, found '{}'", name, list);
  }
  return values;
}

}  // namespace plumb::cli
