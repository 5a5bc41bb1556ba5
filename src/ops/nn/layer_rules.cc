#include "ops/nn/layer_rules.h"

#include "ops/array/arguments.h"
#include "ops/op_reader.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::nn {

int64_t checked_size(std::string_view name, int64_t value, int64_t least) {
  if (value < least || value > kMaxAttributeSize) {
    fail(ErrorKind::Malformed, "'{}' holds {}, but must be from {} to {}", name, value, least,
         with_commas(kMaxAttributeSize));
  }
  return value;
}

int64_t read_size(OpReader& reader, std::string_view name, std::optional<int64_t> fallback,
                  int64_t least) {
  const int64_t value = fallback ? reader.get(name, *fallback) : reader.require<int64_t>(name);
  return checked_size(name, value, least);
}

std::vector<int64_t> read_sizes(OpReader& reader, std::string_view name, int64_t least) {
  auto values = reader.get<std::vector<int64_t>>(name, {});
  for (const int64_t value : values) {
    checked_size(name, value, least);
  }
  return values;
}

void require_few_steps(int64_t steps) {
  // Each step of a recurrent layer is unrolled into several steps of a plan.
  constexpr int64_t kMaxSteps = 65'536;
  if (steps > kMaxSteps) {
    fail(ErrorKind::Limit, "the sequence has {} steps; the limit is {}. Run it in shorter pieces",
         with_commas(steps), with_commas(kMaxSteps));
  }
}

DType shared_type(InputTypes inputs, std::initializer_list<size_t> positions) {
  const size_t first = *positions.begin();
  for (const size_t position : positions) {
    require_same_type(inputs, first, position);
  }
  return inputs[first];
}

DType shared_float_type(InputTypes inputs, std::initializer_list<size_t> positions) {
  require_floats(inputs, positions);
  return shared_type(inputs, positions);
}

void require_floats(InputTypes inputs, std::initializer_list<size_t> positions) {
  for (const size_t position : positions) {
    require_class(inputs, position, TypeClass::Float);
  }
}

void require_integers(InputTypes inputs, std::initializer_list<size_t> positions) {
  for (const size_t position : positions) {
    require_class(inputs, position, TypeClass::Integer);
  }
}

void refuse_input(InputTypes inputs, size_t position, std::string_view name) {
  if (inputs[position] != DType::Undefined) {
    fail(ErrorKind::Unsupported, "input {} ('{}') is not supported; export the model without it",
         position + 1, name);
  }
}

void refuse_option(OpReader& reader, std::string_view name, int64_t only) {
  const int64_t value = reader.get(name, only);
  if (value != only) {
    fail(ErrorKind::Unsupported, "'{}' is {}, but only {} is supported", name, value, only);
  }
}

void require_rank(std::string_view what, const Shape& shape, size_t rank) {
  if (shape.size() != rank) {
    fail(ErrorKind::BadShape, "{} must have rank {}, but the shape is {}", what, rank,
         to_string(shape));
  }
}

void require_least_rank(std::string_view what, const Shape& shape, size_t rank) {
  if (shape.size() < rank) {
    fail(ErrorKind::BadShape, "{} must have rank {} or more, but the shape is {}", what, rank,
         to_string(shape));
  }
}

void require_shape(std::string_view what, const Shape& shape, const Shape& expected) {
  if (shape != expected) {
    fail(ErrorKind::BadShape, "the shape of {} is {}, but must be {}", what, to_string(shape),
         to_string(expected));
  }
}

void require_broadcast(std::string_view what, const Shape& shape, const Shape& target) {
  const auto stretches = [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; };
  if (shape.size() > target.size() ||
      !std::equal(shape.rbegin(), shape.rend(), target.rbegin(), stretches)) {
    fail(ErrorKind::BadShape, "the shape of {} is {}, which does not broadcast to {}", what,
         to_string(shape), to_string(target));
  }
}

int64_t split_evenly(int64_t total, std::string_view items, int64_t parts, std::string_view into) {
  if (parts <= 0 || total % parts != 0) {
    fail(ErrorKind::BadShape, "the {} {} do not split evenly into {} {}", total, items, parts,
         into);
  }
  return total / parts;
}

Shape axes_before(const Shape& shape, size_t axis) {
  return {shape.data(), shape.data() + axis};
}

Shape axes_from(const Shape& shape, size_t axis) {
  return {shape.data() + axis, shape.data() + shape.size()};
}

Shape concatenated(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Shape with_rank(const Shape& shape, size_t rank) {
  return concatenated(Shape(rank - shape.size(), 1), shape);
}

std::vector<int64_t> counting(size_t begin, size_t end) {
  std::vector<int64_t> numbers;
  for (size_t number = begin; number < end; ++number) {
    numbers.push_back(static_cast<int64_t>(number));
  }
  return numbers;
}

std::vector<int64_t> broadcast_offsets(const Shape& source, const Shape& target) {
  const Shape sizes = with_rank(source, target.size());
  std::vector<int64_t> offsets(element_count(target));
  for (int64_t element = 0; element < std::ssize(offsets); ++element) {
    int64_t rest = element;
    int64_t stride = 1;
    for (size_t axis = target.size(); axis-- > 0;) {
      offsets[element] += rest % sizes[axis] * stride;
      rest /= target[axis];
      stride *= sizes[axis];
    }
  }
  return offsets;
}

}  // namespace plumb::nn
