#include "shapes/mismatch.h"

#include <unordered_set>

#include "ops/evaluate.h"
#include "ops/infer_results.h"
#include "ops/op_reader.h"
#include "support/error.h"

namespace plumb::shapes {
namespace {

constexpr size_t kMostInputsTried = 16;

/// Each trial may evaluate the failing node once, on tensors of up to this size.
constexpr int64_t kMostTestedElements = int64_t{1} << 18U;

/// `shape`, with the sizes of `other` wherever the two would not broadcast or join.
Shape aligned_with(Shape shape, const Shape& other, const Op& op) {
  const bool joins = op.traits().role == Role::Joins;
  const int64_t joined_axis = joins ? op.attribute<int64_t>("axis", 0) : 0;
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

/// The sizes that appear in the node's other inputs, as dimensions or as values of a shape input.
std::vector<int64_t> sizes_mentioned(const Op& op, const std::vector<Operand>& inputs,
                                     size_t except) {
  const int64_t groups = op.is("Conv") ? op.attribute<int64_t>("group", 1) : 1;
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

const OpPtr& edited_op(const ShapeWalk& walk, NodeId id) {
  const auto edit = walk.edits().find(id);
  return edit != walk.edits().end() && edit->second.op ? edit->second.op : walk.graph().node(id).op;
}

/// Whether the node runs on the elements that the walk knows. Zeros stand in for unknown floats in
/// the first of several inputs, since an index is in range whatever the indexed tensor holds.
bool accepts_elements(const ShapeWalk& walk, NodeId id) {
  const auto is_small = [](const Operand& operand) {
    return operand && element_count(operand.shape) <= kMostTestedElements;
  };
  const std::vector<Operand> inputs = walk.operands(id);
  Tensors values;
  for (const Operand& input : inputs) {
    const bool is_indexed = values.empty() && inputs.size() > 1 && is_float(input.dtype);
    if (!input || input.value) {
      values.push_back(input.value);
    } else if (is_indexed && is_small(input)) {
      values.emplace_back(input.dtype, input.shape);
    } else {
      return false;
    }
  }
  if (walk.outcome(id).basis != ShapeWalk::Basis::Computed ||
      !is_small(walk[walk.graph().node(id).outputs.front()])) {
    return false;
  }
  try {
    evaluate(edited_op(walk, id), values);
  } catch (const Error&) {
    return false;
  }
  return true;
}

}  // namespace

std::vector<Operand> results_if_accepted(const OpPtr& op, std::vector<Operand> inputs,
                                         const Limits& limits) {
  try {
    for (const Operand& input : inputs) {
      element_count(input.shape);
    }
    return infer_results(op, std::move(inputs), nullptr, limits);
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
      if (results_if_accepted(node.op, std::move(tried), walk.graph().limits()).empty()) {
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

bool fails_by_elements(const ShapeWalk& walk) {
  const ShapeWalk::Failure& failure = walk.failure().value();
  if (failure.body) {
    return fails_by_elements(*failure.body);
  }
  const OpPtr& op = edited_op(walk, failure.node);
  std::vector<Operand> inputs = walk.operands(failure.node);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!op->traits().shape_inputs.contains(i)) {
      inputs[i].value = {};
    }
  }
  return !results_if_accepted(op, std::move(inputs), walk.graph().limits()).empty();
}

bool passes_untested(const ShapeWalk& tried, const ShapeWalk& failing) {
  const ShapeWalk::Failure& failure = failing.failure().value();
  if (!fails_by_elements(failing) ||
      tried[failing.graph().node(failure.node).outputs.front()].value) {
    return false;
  }
  return failure.body != nullptr || !accepts_elements(tried, failure.node);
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

}  // namespace plumb::shapes
