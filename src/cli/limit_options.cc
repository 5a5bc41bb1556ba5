#include "cli/limit_options.h"

#include <charconv>
#include <cmath>

#include "support/error.h"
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

std::optional<int64_t> chosen_size(const Arguments& arguments, const std::string& option) {
  if (!arguments.has(option)) {
    return std::nullopt;
  }
  std::string text = lowercase(arguments.text(option));
  std::erase(text, ' ');
  double count = 0;
  const char* unit = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  const double bytes = count * bytes_in(unit);
  if (!(bytes >= 1 && bytes < 0x1p62)) {
    fail(ErrorKind::Usage, "{}: expected a size such as 512M or 8G, found '{}'", option,
         arguments.text(option));
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace

OptionGroup limit_options() {
  const Limits usual;
  return {
      "Limits",
      {{.name = "--max-tensor",
        .value = "SIZE",
        .help = fmt::format("For one tensor, as in 512M or 8G. Default: {}.",
                            readable_size(usual.tensor_bytes))},
       {.name = "--max-memory",
        .value = "SIZE",
        .help = "For the whole job. Caches are given up first. Default: the machine's."},
       {.name = "--max-nesting",
        .value = "N",
        .help = fmt::format("Of subgraphs, functions and blocks. Default: {}.", usual.nesting)},
       {.name = "--max-iterations",
        .value = "N",
        .help = fmt::format("Of a recurrent layer, or of a loop with those inside it. Default: {}.",
                            with_commas(usual.iterations))}}};
}

Limits chosen_limits(const Arguments& arguments) {
  const Limits usual;
  return {
      .tensor_bytes = chosen_size(arguments, "--max-tensor").value_or(usual.tensor_bytes),
      .memory_bytes = chosen_size(arguments, "--max-memory").value_or(usual.memory_bytes),
      .nesting =
          arguments.integer("--max-nesting", 1, Limits::kDeepestNesting).value_or(usual.nesting),
      .iterations = arguments.integer("--max-iterations", 1, INT64_MAX).value_or(usual.iterations)};
}

}  // namespace plumb::cli
