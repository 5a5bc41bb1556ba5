#include "ops/registry.h"

#include <algorithm>

#include "ops/families.h"
#include "support/error.h"

namespace plumb {
namespace {

std::pair<std::string_view, std::string_view> key_of(const OpDefinition& definition) {
  return {definition.domain, definition.type};
}

std::vector<OpDefinition> collect_definitions() {
  OpList list;
  add_math_ops(list);
  add_array_ops(list);
  add_control_ops(list);
  add_signal_ops(list);
  add_nn_ops(list);
  add_sequence_ops(list);
  add_vision_ops(list);
  add_quantized_ops(list);
  add_microsoft_ops(list);
  add_half_arithmetic_ops(list);
  std::vector<OpDefinition> definitions = list.definitions();
  std::sort(definitions.begin(), definitions.end(),
            [](const OpDefinition& a, const OpDefinition& b) { return key_of(a) < key_of(b); });
  return definitions;
}

const OpDefinition* find_exactly(std::string_view domain, std::string_view type) {
  const std::vector<OpDefinition>& definitions = op_definitions();
  const std::pair key(domain, type);
  const auto found = std::partition_point(
      definitions.begin(), definitions.end(),
      [&](const OpDefinition& definition) { return key_of(definition) < key; });
  return found != definitions.end() && key_of(*found) == key ? &*found : nullptr;
}

void check_inputs(const Arity& arity, InputTypes inputs) {
  if (inputs.size() > arity.most_inputs) {
    fail(ErrorKind::Malformed, "it has {} inputs, but takes at most {}", inputs.size(),
         arity.most_inputs);
  }
  for (size_t i = 0; i < arity.required_inputs; ++i) {
    if (inputs[i] == DType::Undefined) {
      fail(ErrorKind::Malformed, "input {} is missing; the first {} are required", i + 1,
           arity.required_inputs);
    }
  }
}

}  // namespace

OpPtr OpList::own(const Op* op) {
  return OpPtr(op);
}

const std::vector<OpDefinition>& op_definitions() {
  static const std::vector<OpDefinition> definitions = collect_definitions();
  return definitions;
}

const OpDefinition* find_op(std::string_view domain, std::string_view type) {
  const OpDefinition* exact = find_exactly(domain, type);
  return exact != nullptr || domain == kInternalDomain ? exact : find_exactly(kAnyDomain, type);
}

OpPtr make_op(const OpSpec& spec) {
  const OpDefinition* definition = find_op(spec.domain, spec.type);
  if (definition == nullptr) {
    fail(ErrorKind::Unsupported, "operator {}{}{} is not supported", spec.domain,
         spec.domain.empty() ? "" : "::", spec.type);
  }
  if (spec.output_count == 0 || spec.output_count > definition->arity.most_outputs) {
    fail(ErrorKind::Malformed, "it has {} outputs, but must have from 1 to {}", spec.output_count,
         definition->arity.most_outputs);
  }
  OpReader reader(spec);
  OpPtr op = definition->create(reader);
  reader.require_all_read();
  return op;
}

void check_arity(const Op& op, InputTypes inputs) {
  if (const OpDefinition* definition = find_op(op.spec().domain, op.type())) {
    check_inputs(definition->arity, inputs);
  }
}

std::vector<DType> checked_output_types(const Op& op, InputTypes inputs) {
  check_arity(op, inputs);
  // Layers take integers of any width, and would compute on these and wrap or round the sums.
  if (const auto low = std::find_if(inputs.begin(), inputs.end(), is_low_bit);
      low != inputs.end() && op.traits().layer) {
    fail(ErrorKind::Malformed,
         "input {} is {}, but must be a wider number type; cast it first, or dequantize it",
         low - inputs.begin() + 1, name_of(*low));
  }
  std::vector<DType> types = op.output_types(inputs);
  if (types.size() < op.output_count()) {
    fail(ErrorKind::Malformed, "it has {} outputs, but computes {}", op.output_count(),
         types.size());
  }
  types.resize(op.output_count());
  return types;
}

}  // namespace plumb
