#include "cli/values.h"

#include <fmt/format.h>

#include <cmath>

#include "support/error.h"
#include "support/parse_number.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

/// The bytes in "", "k", "mb", "gib" and the like, or 0 if it is no unit.
double bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b") {
    return 1;
  }
  const size_t power = std::string_view("kmgt").find(unit.front());
  unit.remove_prefix(1);
  const bool is_unit = power != std::string_view::npos &&
                       (unit.empty() || unit == "b" || unit == "i" || unit == "ib");
  return is_unit ? std::pow(1024, power + 1) : 0;
}

}  // namespace

std::vector<double> parse_numbers(const std::string& list) {
  std::vector<double> values;
  for (const std::string& word : split(list, ", []()")) {
    const size_t slash = word.find('/');
    const std::optional<double> top =
        parse_number<double>(word.substr(0, slash).substr(word.starts_with('+') ? 1 : 0));
    const std::optional<double> bottom =
        slash == std::string::npos ? 1.0 : parse_number<double>(word.substr(slash + 1));
    if (!top || !bottom || !std::isfinite(*top / *bottom)) {
      fail(ErrorKind::Usage, "expected a finite number, found '{}'", word);
    }
    values.push_back(*top / *bottom);
  }
  if (values.empty()) {
    fail(ErrorKind::Usage, "expected numbers such as 1,2,3, found '{}'", list);
  }
  return values;
}

int64_t parse_size(const std::string& text) {
  std::string lower = lowercase(text);
  std::erase(lower, ' ');
  double count = 0;
  const char* unit = std::from_chars(lower.data(), lower.data() + lower.size(), count).ptr;
  const double bytes = count * bytes_in(unit);
  if (!(bytes >= 1 && bytes < 0x1p62)) {
    fail(ErrorKind::Usage, "expected a size such as 512M or 8G, found '{}'", text);
  }
  return static_cast<int64_t>(bytes);
}

LayerRule parse_layer_rule(const std::string& text) {
  const size_t equals = text.rfind('=');
  const std::optional<NumberFormat> format =
      equals == std::string::npos ? std::nullopt : NumberFormat::named(text.substr(equals + 1));
  if (!format || equals == 0) {
    fail(ErrorKind::Usage,
         "--layer-precision needs GLOB=P, such as '/norm/*=fp32', where P is one of {}; found '{}'",
         fmt::join(kPrecisionNames, ", "), text);
  }
  return {text.substr(0, equals), *format};
}

}  // namespace plumb::cli
