#pragma once

#include <string>
#include <variant>
#include <vector>

#include "graph/op.h"

namespace plumb {

/// What stands in for each block that a pattern finds.
struct Replacement {
  struct Omitted {};

  /// An input of the operator: omitted, an index into the block's inputs, a literal constant, or
  /// the suffix of the name of one of the block's constants.
  using Argument = std::variant<Omitted, size_t, Tensor, std::string>;

  std::string pattern;
  std::string domain;
  std::string type;
  Attributes attributes;
  std::vector<Argument> arguments;  ///< With none, the block's inputs in their order.
};

/// Reads "PATTERN=[DOMAIN::]OPERATOR[(ARGUMENT, ..., NAME=VALUE, ...)]". An argument is one of:
/// - `#0` or `#1`, for one of the block's inputs;
/// - a name, for the block's constant whose name ends so;
/// - `2.0` or `[1, 2]`, for a float32 or an int64 constant;
/// - `_`, for an input that is left out.
///
/// NAME=VALUE is an attribute. A float is written with a point, and text that looks like a number
/// in double quotes.
Replacement parse_replacement(const std::string& text);

}  // namespace plumb
