#include "shapes/repairs.h"
#include "shapes/wording.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::shapes {
namespace {

/// Candidate shapes for a step of the trail that would give the failing node the sizes it needs.
/// There are several, since the nodes in between may scale the sizes or add to them.
std::vector<Shape> shapes_for(const ShapeWalk& walk, const Mismatch& mismatch, size_t step) {
  const Place& place = mismatch.trail[step];
  const Place& end = mismatch.trail.front();
  const Shape& shape = walk[place.value].shape;
  std::vector<Shape> shapes(3, shape);
  for (size_t i = 0; i < std::min(place.axes.size(), end.axes.size()); ++i) {
    const size_t axis = place.axes[i];
    const int64_t found = walk[end.value].shape[end.axes[i]];
    const int64_t wanted = mismatch.wanted[end.axes[i]];
    shapes[0][axis] = shape[axis] * wanted / std::max<int64_t>(found, 1);
    shapes[1][axis] = shape[axis] + wanted - found;
    if (step + 1 < mismatch.trail.size() && i < mismatch.trail[step + 1].axes.size()) {
      shapes[2][axis] = sizes_at(walk, mismatch.trail[step + 1])[i];
    }
  }
  shapes.erase(std::unique(shapes.begin(), shapes.end()), shapes.end());
  std::erase_if(shapes, [&](const Shape& tried) {
    return tried == shape || *std::min_element(tried.begin(), tried.end()) < 1;
  });
  return shapes;
}

/// Whether the sizes reach the failing node unchanged, through tensors that have no other consumer.
bool is_plain_chain(const ShapeWalk& walk, const Mismatch& mismatch, size_t step) {
  for (size_t i = 0; i <= step; ++i) {
    if (walk.graph().consumers(mismatch.trail[i].value).size() > 1 ||
        (i < step && sets_sizes(walk, mismatch.trail, i))) {
      return false;
    }
  }
  return true;
}

ShapeEdits edit_failing_input(const ShapeWalk& walk, const Mismatch& mismatch) {
  const Operand wanted{walk[mismatch.trail.front().value].dtype, mismatch.wanted};
  return {{walk.failure()->node, ShapeEdit{.inputs = {{mismatch.input, wanted}}}}};
}

std::string input_shapes_text(const ShapeWalk& walk, const Node& node) {
  std::vector<std::string> shapes;
  for (const ValueId input : node.inputs) {
    shapes.push_back(to_string(walk[input].shape));
  }
  return listed(shapes, 4);
}

/// Whether the failing node is elementwise and has a constant input that is not a scalar.
bool meets_table(const ShapeWalk& walk) {
  const Node& node = walk.graph().node(walk.failure()->node);
  return node.op->traits().role == Role::Pointwise &&
         std::any_of(node.inputs.begin(), node.inputs.end(),
                     [&](ValueId id) { return walk.graph().constant(id).size() > 1; });
}

void explain(const ShapeWalk& walk, const Place& place, const Shape& shape, Repair& repair) {
  const Node& node = walk.graph().node(repair.node);
  const Op& op = *node.op;
  const std::string found = to_string(walk[place.value].shape);
  const std::string needed = to_string(shape);
  const ValueId second = node.input(1);
  repair.change = "a result of " + needed;
  if (walk.outcome(repair.node).basis == ShapeWalk::Basis::Declared) {
    repair.doubt = Doubt::Classic;
    repair.reason = fmt::format(
        "plumb cannot work out this node's shape, so it believes the model, which declares {}. "
        "Later nodes need {}.",
        found, needed);
    repair.remedy = fmt::format(
        "Correct the shape declared for '{}', and the shape rule of the plugin or exporter that "
        "gave it.",
        walk.graph().value(place.value).name);
  } else if (op.traits().role == Role::Computes && walk.graph().constant(second).rank() > 1) {
    repair.doubt = Doubt::Unusual;
    repair.reason = fmt::format("With weights of {} it gives {} on {}, where {} is needed.",
                                to_string(walk[second].shape), to_string(sizes_at(walk, place)),
                                axes_text(place.axes), shape[place.axes.front()]);
    repair.remedy = "Check this layer's size, and that it and the next come from one checkpoint.";
  } else if (op.traits().role == Role::Joins) {
    repair.doubt = Doubt::Remote;
    repair.reason = fmt::format("It joins {} into {}, but {} is needed.",
                                input_shapes_text(walk, node), found, needed);
    repair.remedy =
        meets_table(walk)
            ? "A constant that it meets, such as a table of anchors, is probably made for another "
              "input size. Use the size that the model was exported for, or export it again."
            : "Check that it joins the right tensors, and all of them.";
  } else {
    repair.doubt = op.traits().role == Role::Picks ? Doubt::Plausible : Doubt::Remote;
    repair.reason =
        fmt::format("It turns {} into {}, but {} is needed.",
                    to_string(Operands(walk.operands(repair.node))[0].shape), found, needed);
    repair.remedy = fmt::format("Correct this node's numbers for {}.", axes_text(place.axes));
  }
}

Repair constant_repair(const ShapeWalk& walk, const Mismatch& mismatch) {
  const Graph& graph = walk.graph();
  const std::vector<Place>& trail = mismatch.trail;
  const Value& constant = graph.value(trail.back().value);
  const NodeId reader =
      trail.size() > 1 ? graph.producer(trail[trail.size() - 2].value) : walk.failure()->node;
  return {.node = reader,
          .edits = edit_failing_input(walk, mismatch),
          .doubt = Doubt::Remote,
          .reason = fmt::format("Its constant '{}', of shape {}, is made for another size on {}.",
                                constant.name, to_string(constant.constant.shape()),
                                axes_text(trail.back().axes)),
          .change = fmt::format("'{}' made for {}", constant.name, to_string(mismatch.wanted)),
          .remedy = fmt::format("Export the model again with a '{}' that belongs to this network "
                                "and input size.",
                                constant.name)};
}

}  // namespace

std::vector<Repair> size_repairs(const ShapeWalk& walk, const Mismatch& mismatch, size_t length) {
  const Graph& graph = walk.graph();
  std::vector<Repair> repairs;
  for (size_t step = 0; step < length; ++step) {
    const Place& place = mismatch.trail[step];
    const NodeId id = graph.producer(place.value);
    // Skip nodes that only rearrange elements, since no attribute changes how many they produce.
    if (!sets_sizes(walk, mismatch.trail, step) ||
        graph.node(id).op->traits().role == Role::Rearranges) {
      continue;
    }
    const std::vector<ValueId>& outputs = graph.node(id).outputs;
    const auto position = static_cast<size_t>(
        std::find(outputs.begin(), outputs.end(), place.value) - outputs.begin());
    // On a plain chain, edit the failing node's input and not this node's output. A normalization
    // in between may have the same wrong size, and would reject the corrected output.
    const bool is_chain = is_plain_chain(walk, mismatch, step);
    for (const Shape& shape : shapes_for(walk, mismatch, step)) {
      Repair& repair = repairs.emplace_back(Repair{.node = id});
      repair.edits = is_chain ? edit_failing_input(walk, mismatch)
                              : ShapeEdits{{id, ShapeEdit{.outputs = {{position, shape}}}}};
      explain(walk, place, shape, repair);
    }
  }
  if (graph.constant(mismatch.trail.back().value) && length == mismatch.trail.size()) {
    repairs.push_back(constant_repair(walk, mismatch));
  }
  return repairs;
}

}  // namespace plumb::shapes
