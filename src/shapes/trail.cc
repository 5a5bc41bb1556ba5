#include "shapes/trail.h"

#include <algorithm>
#include <optional>

#include "ops/array/transpose.h"

namespace plumb::shapes {
namespace {

constexpr size_t kMostPartsTried = 16;

struct Source {
  size_t input;
  size_t axis;
};

/// The input axis that a reshape carries over to `axis` intact, without merging or splitting it.
std::optional<Source> kept_axis(const Shape& from, const Shape& to, size_t axis) {
  for (size_t candidate = 0; candidate < from.size(); ++candidate) {
    if (from[candidate] == to[axis] && count_before(from, candidate) == count_before(to, axis)) {
      return Source{0, candidate};
    }
  }
  return std::nullopt;
}

/// The input axis that supplies this output axis under broadcasting. Prefers data to constants.
std::optional<Source> broadcast_source(const std::vector<Operand>& inputs, const Shape& result,
                                       size_t axis) {
  const size_t from_end = result.size() - axis;
  std::optional<Source> found;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = inputs[i].shape;
    const bool is_better = !found || (inputs[found->input].value && !inputs[i].value);
    if (is_better && shape.size() >= from_end && shape[shape.size() - from_end] == result[axis]) {
      found = Source{i, shape.size() - from_end};
    }
  }
  return found;
}

std::optional<Source> any_equal_size(const std::vector<Operand>& inputs, int64_t size) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = inputs[i].shape;
    const auto found = std::find(shape.begin(), shape.end(), size);
    if (!inputs[i].value && found != shape.end()) {
      return Source{i, static_cast<size_t>(found - shape.begin())};
    }
  }
  return std::nullopt;
}

/// The input axis from which a node derives one axis of its result, if there is one.
std::optional<Source> source_of(const Op& op, const std::vector<Operand>& inputs,
                                const Shape& result, size_t axis) {
  const Operand& first = Operands(inputs)[0];
  const Role role = op.traits().role;
  const bool multiplies = op.type().find("MatMul") != std::string::npos || op.is("Gemm");
  const bool convolves = op.type().find("Conv") != std::string::npos;
  if (!first || (convolves && axis == 1)) {
    return std::nullopt;
  }
  if (const auto* transpose = dynamic_cast<const TransposeOp*>(&op)) {
    return first.rank() == result.size()
               ? std::optional(Source{0, transpose->permutation(first.rank())[axis]})
               : std::nullopt;
  }
  if (multiplies && axis + 1 == result.size()) {
    const Operand& second = Operands(inputs)[1];
    const bool follows = !second.value && second.rank() > 1 && second.shape.back() == result[axis];
    return follows ? std::optional(Source{1, second.rank() - 1}) : std::nullopt;
  }
  if (role == Role::Pointwise || multiplies) {
    return broadcast_source(inputs, result, axis);
  }
  if (role == Role::Rearranges && (op.is("Reshape") || first.rank() != result.size())) {
    return kept_axis(first.shape, result, axis);
  }
  if (first.rank() != result.size()) {
    return any_equal_size(inputs, result[axis]);
  }
  if (role == Role::Joins && first.shape[axis] != result[axis]) {
    return std::nullopt;
  }
  return Source{0, axis};
}

/// The input of a Concat that is larger than another input by exactly `excess` along `axis`.
std::optional<Source> odd_part(const std::vector<Operand>& parts, size_t axis, int64_t excess) {
  const auto size_of_part = [&](const Operand& part) {
    return axis < part.rank() ? part.shape[axis] : 0;
  };
  for (size_t i = 0; i < std::min(parts.size(), kMostPartsTried); ++i) {
    const auto matches = [&](const Operand& other) {
      return size_of_part(other) == size_of_part(parts[i]) - excess;
    };
    if (size_of_part(parts[i]) > 0 && std::any_of(parts.begin(), parts.end(), matches)) {
      return Source{i, axis};
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Place> trail_from(const ShapeWalk& walk, Place place, int64_t excess) {
  const Graph& graph = walk.graph();
  std::vector<Place> trail;
  while (!place.axes.empty() && walk[place.value].rank() > place.axes.back()) {
    trail.push_back(place);
    const NodeId id = graph.producer(place.value);
    if (id == kNone) {
      break;
    }
    const Node& node = graph.node(id);
    std::vector<Operand> inputs;
    for (const ValueId input : node.inputs) {
      inputs.push_back(walk[input]);
    }
    Place earlier;
    for (const size_t axis : place.axes) {
      std::optional<Source> source = source_of(*node.op, inputs, walk[place.value].shape, axis);
      if (!source && node.op->traits().role == Role::Joins) {
        source = odd_part(inputs, axis, excess);
      }
      if (source && (earlier.value == kNone || earlier.value == node.inputs[source->input])) {
        earlier.value = node.inputs[source->input];
        earlier.axes.push_back(source->axis);
      }
    }
    std::sort(earlier.axes.begin(), earlier.axes.end());
    place = std::move(earlier);
  }
  return trail;
}

Shape sizes_at(const ShapeWalk& walk, const Place& place) {
  const Shape& shape = walk[place.value].shape;
  Shape sizes;
  for (const size_t axis : place.axes) {
    sizes.push_back(axis < shape.size() ? shape[axis] : 0);
  }
  return sizes;
}

bool sets_sizes(const ShapeWalk& walk, const std::vector<Place>& trail, size_t step) {
  return walk.graph().producer(trail[step].value) != kNone &&
         (step + 1 == trail.size() ||
          sizes_at(walk, trail[step]) != sizes_at(walk, trail[step + 1]));
}

int64_t count_before(const Shape& shape, size_t axis) {
  return element_count(std::span(shape).first(axis));
}

}  // namespace plumb::shapes
