#include "ops/array/arguments.h"

#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

struct ClassTest {
  bool passed;
  std::string_view description;
};

ClassTest test_class(DType type, TypeClass expected) {
  switch (expected) {
    case TypeClass::Number:
      return {type != DType::Bool && !is_low_bit(type),
              is_low_bit(type) ? "a wider number type" : "a number type"};
    case TypeClass::Float:
      return {is_float(type), "a floating-point type"};
    case TypeClass::Integer:
      return {is_integer(type) && !is_4_bit(type),
              is_4_bit(type) ? "a wider integer type" : "an integer type"};
    case TypeClass::Index:
      return {type == DType::Int64 || type == DType::Int32, "int64 or int32"};
    case TypeClass::Bool:
      return {type == DType::Bool, "bool"};
    default:
      return {true, "any type"};
  }
}

}  // namespace

void require_class(InputTypes inputs, size_t position, TypeClass expected) {
  const ClassTest test = test_class(inputs[position], expected);
  if (inputs[position] != DType::Undefined && !test.passed) {
    fail(ErrorKind::Malformed, "input {} is {}, but must be {}; cast it first", position + 1,
         name_of(inputs[position]), test.description);
  }
}

void require_same_type(InputTypes inputs, size_t model, size_t position) {
  if (inputs[position] != DType::Undefined && inputs[position] != inputs[model]) {
    fail(ErrorKind::Malformed,
         "input {} is {} and input {} is {}, but they must have one type; cast one of them",
         model + 1, name_of(inputs[model]), position + 1, name_of(inputs[position]));
  }
}

void require_one_type(InputTypes inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == DType::Undefined) {
      fail(ErrorKind::Malformed, "input {} is left out, but none is optional", i + 1);
    }
    require_same_type(inputs, 0, i);
  }
}

void require_single(const Operand& input, std::string_view name) {
  if (input && element_count(input.shape) != 1) {
    fail(ErrorKind::BadShape, "'{}' must be a single value, but has shape {}", name,
         to_string(input.shape));
  }
}

int64_t integer_at(const Tensor& integers, int64_t position) {
  const auto at = static_cast<size_t>(position);
  return integers.dtype() == DType::Int32 ? integers.values<int32_t>()[at]
                                          : integers.values<int64_t>()[at];
}

int64_t resolve_index(int64_t index, const Shape& shape, size_t axis) {
  if (index < -shape[axis] || index >= shape[axis]) {
    fail(ErrorKind::BadShape, "index {} is out of range on axis {} of a tensor of shape {}", index,
         axis, to_string(shape));
  }
  return index < 0 ? index + shape[axis] : index;
}

PerAxis<size_t> resolve_axes(const Tensor& axes, size_t count, size_t rank) {
  if (rank > kMaxRank) {
    fail(ErrorKind::Limit, "a tensor has {} axes; the limit is {}", rank, kMaxRank);
  }
  if (count > rank) {
    fail(ErrorKind::BadShape, "{} axes are named, but the tensor has rank {}", count, rank);
  }
  if (axes && static_cast<size_t>(axes.size()) != count) {
    fail(ErrorKind::BadShape, "'axes' has length {}, but must have length {}", axes.size(), count);
  }
  PerAxis<size_t> resolved{};
  PerAxis<bool> seen{};
  for (size_t i = 0; i < count; ++i) {
    resolved[i] = axes ? resolve_axis(integer_at(axes, static_cast<int64_t>(i)), rank) : i;
    if (seen[resolved[i]]) {
      fail(ErrorKind::Malformed, "axis {} is named twice in {}", resolved[i],
           bracketed(axes.to_int64s()));
    }
    seen[resolved[i]] = true;
  }
  return resolved;
}

PerAxis<bool> listed_axes(const Tensor& axes, size_t rank) {
  const auto count = static_cast<size_t>(axes.size());
  const PerAxis<size_t> resolved = resolve_axes(axes, count, rank);
  PerAxis<bool> is_listed{};
  for (size_t i = 0; i < count; ++i) {
    is_listed[resolved[i]] = true;
  }
  return is_listed;
}

std::string bracketed(std::span<const int64_t> numbers) {
  constexpr size_t kMostShown = 2 * kMaxRank;
  std::vector<std::string> words;
  for (const int64_t number : numbers.first(std::min(numbers.size(), kMostShown))) {
    words.push_back(std::to_string(number));
  }
  return fmt::format("[{}{}]", join(words, ", "), numbers.size() > kMostShown ? ", ..." : "");
}

AroundAxis::AroundAxis(const Shape& shape, size_t axis)
    : outer(element_count(std::span(shape).first(axis))),
      length(shape[axis]),
      inner(element_count(std::span(shape).subspan(axis + 1))) {}

IntegerList::IntegerList(OpReader& reader, Spelling spelling)
    : spelling_(spelling), is_input_(reader.opset() >= spelling.input_since) {
  if (is_input_) {
    return;
  }
  if (spelling.is_required) {
    attribute_ = Tensor::vector(reader.require<std::vector<int64_t>>(spelling.attribute));
  } else if (const auto list = reader.get<std::vector<int64_t>>(spelling.attribute, {});
             !list.empty()) {
    attribute_ = Tensor::vector(list);
  }
}

void IntegerList::check(InputTypes inputs) const {
  const bool is_given = inputs[spelling_.input] != DType::Undefined;
  if (is_given && !is_input_) {
    fail(ErrorKind::Malformed, "'{}' is given as input {}, which needs opset {} or later",
         spelling_.attribute, spelling_.input + 1, spelling_.input_since);
  }
  if (!is_given && is_input_ && spelling_.is_required) {
    fail(ErrorKind::Malformed, "input {} ('{}') is missing", spelling_.input + 1,
         spelling_.attribute);
  }
  require_class(inputs, spelling_.input, TypeClass::Index);
}

const Tensor& IntegerList::in(Operands inputs) const {
  return is_input_ ? inputs[spelling_.input].value : attribute_;
}

const Tensor& IntegerList::in(Inputs inputs) const {
  return is_input_ ? inputs[spelling_.input] : attribute_;
}

}  // namespace plumb
