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

/// Reads "PATTERN=[DOMAIN::]OPERATOR[(ARGUMENT, ..., NAME=VALUE, ...)]", as docs/surgery.md
/// describes it.
Replacement parse_replacement(const std::string& text);

}  // namespace plumb
