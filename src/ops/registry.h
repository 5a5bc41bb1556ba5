#pragma once

#include <string_view>
#include <vector>

#include "graph/op.h"
#include "ops/op_reader.h"

namespace plumb {

/// How many inputs and outputs a node may have. The first `required_inputs` may not be omitted.
struct Arity {
  static constexpr size_t kMany = 1U << 20U;

  size_t required_inputs = 1;
  size_t most_inputs = 1;
  size_t most_outputs = 1;
};

/// The domain of operators that exist only inside expansions, and are never read from a file.
inline constexpr std::string_view kInternalDomain = "plumb.internal";

struct OpDefinition {
  std::string_view domain;
  std::string_view type;
  Arity arity;
  OpPtr (*create)(OpReader& reader);
};

/// The operators of one family file.
class OpList {
 public:
  /// `Definition` has a constructor that takes an OpReader.
  template <typename Definition>
  void add(std::string_view type, Arity arity = {}, std::string_view domain = "") {
    const auto create = [](OpReader& reader) { return own(new Definition(reader)); };
    definitions_.push_back({domain, type, arity, create});
  }

  const std::vector<OpDefinition>& definitions() const { return definitions_; }

 private:
  // Not make_shared, which would compile a control block for each of some hundred classes.
  static OpPtr own(const Op* op);

  std::vector<OpDefinition> definitions_;
};

/// Every operator that plumb can run, sorted by domain and type.
const std::vector<OpDefinition>& op_definitions();

/// The definition of that operator, or null.
const OpDefinition* find_op(std::string_view domain, std::string_view type);

/// Makes an operator. Fails as Unsupported if it or one of its attributes is unknown.
OpPtr make_op(const OpSpec& spec);

/// Fails if `op` is given too many inputs, or an Undefined one that it requires.
void check_arity(const Op& op, InputTypes inputs);

/// The types of `op`'s outputs, once its inputs are checked against its arity and type rule.
std::vector<DType> checked_output_types(const Op& op, InputTypes inputs);

}  // namespace plumb
