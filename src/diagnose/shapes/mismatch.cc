#include "diagnose/shapes/mismatch.h"

#include <unordered_set>

#include "ops/array/transpose.h"
#include "ops/op_reader.h"
#include "support/error.h"

namespace plumb::shapes {
namespace {

constexpr size_t kMostInputsTried = 16;

struct Source {
  size_t input;
  size_t axis;
};

/// The axis that a reshaping leaves whole, as against merging or splitting it.
std::optional<Source> kept_axis(const Shape& from, const Shape& to, size_t axis) {
  for (size_t candidate = 0; candidate < from.size(); ++candidate) {
    if (from[candidate] == to[axis] && count_before(from, candidate) == count_before(to, axis)) {
      return Source{0, candidate};
    }
  }
  return std::nullopt;
}

/// The input that has this size at the same distance from its last axis. Data beats constants.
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

/// The part of a concatenation that would be as large as another, if it lost `excess`.
std::optional<Source> odd_part(const std::vector<Operand>& parts, size_t axis, int64_t excess) {
  const auto size_of_part = [&](const Operand& part) {
    return axis < part.rank() ? part.shape[axis] : 0;
  };
  for (size_t i = 0; i < std::min(parts.size(), kMostInputsTried); ++i) {
    const auto matches = [&](const Operand& other) {
      return size_of_part(other) == size_of_part(parts[i]) - excess;
    };
    if (size_of_part(parts[i]) > 0 && std::any_of(parts.begin(), parts.end(), matches)) {
      return Source{i, axis};
    }
  }
  return std::nullopt;
}

/// `excess` is how much too large the first of the place's sizes is.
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

/// `shape`, with the sizes of `other` wherever the two would not broadcast or join.
Shape aligned_with(Shape shape, const Shape& other, const Op& op) {
  const bool joins = op.traits().role == Role::Joins;
  const int64_t joined_axis = joins ? OpReader(op.spec()).get<int64_t>("axis", 0) : 0;
  for (size_t back = 1; back <= std::min(shape.size(), other.size()); ++back) {
    int64_t& size = shape[shape.size() - back];
    const int64_t others = other[other.size() - back];
    const auto axis = -static_cast<int64_t>(back);
    const bool is_joined = joined_axis == axis || joined_axis == axis + std::ssize(shape);
    if (joins ? !is_joined : size != 1 && others != 1) {
      size = others;
    }
  }
  return shape;
}

/// The sizes that the node's other inputs mention, by their shapes or as numbers.
std::vector<int64_t> sizes_mentioned(const Op& op, const std::vector<Operand>& inputs,
                                     size_t except) {
  const int64_t groups = op.is("Conv") ? OpReader(op.spec()).get<int64_t>("group", 1) : 1;
  std::vector<int64_t> sizes;
  for (size_t i = 0; i < std::min(inputs.size(), kMostInputsTried); ++i) {
    const Tensor& value = inputs[i].value;
    if (i == except) {
      continue;
    }
    if (!op.traits().shape_inputs.contains(i)) {
      for (const int64_t size : inputs[i].shape) {
        sizes.push_back(groups > 0 && groups < kMaxElements ? size * groups : size);
      }
    } else if (value.dtype() == DType::Int64 && value.size() <= static_cast<int64_t>(kMaxRank)) {
      int64_t sum = 0;
      for (const int64_t number : value.to_int64s()) {
        sizes.push_back(number);
        sum += std::clamp<int64_t>(number, 0, kMaxElements);
      }
      sizes.push_back(sum);
    }
  }
  std::erase_if(sizes, [](int64_t size) { return size < 1; });
  return sizes;
}

/// Each way in which one axis could give `shape` as many elements as a Reshape's target has.
void add_shapes_for_target(const Shape& shape, const Tensor& target, std::vector<Shape>& shapes) {
  double wanted = target ? 1 : 0;
  for (const double size : target ? target.to_doubles() : std::vector<double>()) {
    wanted *= size;
  }
  if (wanted < 1 || wanted > static_cast<double>(kMaxElements) || element_count(shape) == 0) {
    return;
  }
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    shapes.push_back(shape);
    shapes.back()[axis] = static_cast<int64_t>(wanted) * shape[axis] / element_count(shape);
  }
}

std::vector<Shape> shapes_to_try(const Op& op, const std::vector<Operand>& inputs, size_t input) {
  const Shape& shape = inputs[input].shape;
  const Role role = op.traits().role;
  std::vector<Shape> shapes;
  if (role == Role::Pointwise || role == Role::Joins) {
    for (size_t other = 0; other < std::min(inputs.size(), kMostInputsTried); ++other) {
      shapes.push_back(aligned_with(shape, inputs[other].shape, op));
    }
    return shapes;
  }
  for (const int64_t size : sizes_mentioned(op, inputs, input)) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      shapes.push_back(shape);
      shapes.back()[axis] = size;
    }
  }
  if (op.is("Reshape")) {
    add_shapes_for_target(shape, Operands(inputs)[1].value, shapes);
  }
  // A size of 1 is often accepted only because it broadcasts.
  std::stable_partition(shapes.begin(), shapes.end(), [&](const Shape& tried) {
    return std::count(tried.begin(), tried.end(), 1) <= std::count(shape.begin(), shape.end(), 1);
  });
  return shapes;
}

std::vector<size_t> differing_axes(const Shape& a, const Shape& b) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis]) {
      axes.push_back(axis);
    }
  }
  return axes;
}

}  // namespace

int64_t count_before(const Shape& shape, size_t axis) {
  return element_count(std::span(shape).first(axis));
}

std::vector<Operand> results_if_accepted(const OpPtr& op, std::vector<Operand> inputs) {
  try {
    for (const Operand& input : inputs) {
      element_count(input.shape);
    }
    return infer_results(op, std::move(inputs));
  } catch (const Error&) {
    return {};
  }
}

std::vector<Mismatch> find_mismatches(const ShapeWalk& walk) {
  const NodeId failed = walk.failure()->node;
  const Node& node = walk.graph().node(failed);
  const std::vector<Operand> inputs = walk.operands(failed);
  std::vector<Mismatch> mismatches;
  for (size_t i = 0; i < std::min(inputs.size(), kMostInputsTried); ++i) {
    const bool is_edited = inputs[i].shape != walk[node.inputs[i]].shape;
    if (!inputs[i] || is_edited || node.op->traits().shape_inputs.contains(i)) {
      continue;
    }
    for (const Shape& shape : shapes_to_try(*node.op, inputs, i)) {
      std::vector<Operand> tried = inputs;
      tried[i] = {inputs[i].dtype, shape};
      if (results_if_accepted(node.op, std::move(tried)).empty()) {
        continue;
      }
      if (const std::vector<size_t> axes = differing_axes(inputs[i].shape, shape); !axes.empty()) {
        const int64_t excess = inputs[i].shape[axes.front()] - shape[axes.front()];
        mismatches.push_back({i, shape, trail_from(walk, {node.inputs[i], axes}, excess)});
      }
      break;
    }
  }
  return mismatches;
}

bool passes_by_chance(const ShapeWalk& tried, const ShapeWalk& failing,
                      const std::vector<Mismatch>& mismatches) {
  return std::any_of(mismatches.begin(), mismatches.end(), [&](const Mismatch& mismatch) {
    const Place& place = mismatch.trail.front();
    const size_t axis = place.axes.back();
    return axis > 0 && sizes_at(tried, place).back() == 1 && sizes_at(failing, place).back() != 1 &&
           mismatch.wanted[axis] != 1;
  });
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

size_t own_length(const Mismatch& mismatch, const std::vector<Mismatch>& all) {
  std::unordered_set<ValueId> others;
  for (const Mismatch& other : all) {
    for (const Place& place : other.trail) {
      if (other.input != mismatch.input) {
        others.insert(place.value);
      }
    }
  }
  const auto joint = std::find_if(mismatch.trail.begin(), mismatch.trail.end(),
                                  [&](const Place& place) { return others.contains(place.value); });
  return static_cast<size_t>(joint - mismatch.trail.begin());
}

std::vector<NodeId> ancestors_of(const Graph& graph, NodeId id) {
  std::vector<NodeId> nodes = {id};
  std::vector<bool> is_seen(graph.nodes().size());
  for (size_t next = 0; next < nodes.size(); ++next) {
    for (const ValueId input : graph.node(nodes[next]).inputs) {
      const NodeId producer = input == kNone ? kNone : graph.producer(input);
      if (producer != kNone && !is_seen[producer]) {
        is_seen[producer] = true;
        nodes.push_back(producer);
      }
    }
  }
  return nodes;
}

std::vector<NodeId> path_between(const Graph& graph, NodeId first, NodeId last) {
  std::vector<NodeId> next_of(graph.nodes().size(), kNone);
  for (const NodeId id : ancestors_of(graph, last)) {
    for (const ValueId input : graph.node(id).inputs) {
      const NodeId producer = input == kNone ? kNone : graph.producer(input);
      if (producer != kNone && next_of[producer] == kNone) {
        next_of[producer] = id;
      }
    }
  }
  std::vector<NodeId> path;
  for (NodeId id = first; id != kNone; id = next_of[id]) {
    path.push_back(id);
  }
  return path.back() == last ? path : std::vector<NodeId>();
}

}  // namespace plumb::shapes
