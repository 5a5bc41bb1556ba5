#include "shapes/wording.h"

#include "shapes/ancestry.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::shapes {
namespace {

constexpr size_t kMostStepsShown = 7;

std::string result_text(const ShapeWalk& walk, const Node& node) {
  const Operand& result = walk[node.outputs.front()];
  return result ? to_string(result.shape) : "";
}

/// Names the nodes that change the shape, and counts the runs of those that do not.
std::string trail_text(const ShapeWalk& walk, const std::vector<NodeId>& path) {
  std::vector<std::string> steps;
  std::string last_shape;
  int64_t skipped = 0;
  for (size_t i = 0; i < path.size(); ++i) {
    const Node& node = walk.graph().node(path[i]);
    const std::string shape = result_text(walk, node);
    const bool is_new_shape = shape != last_shape && steps.size() < kMostStepsShown;
    last_shape = shape;
    if (path.size() > kMostStepsShown && !is_new_shape && i + 2 < path.size()) {
      ++skipped;
      continue;
    }
    if (skipped > 0) {
      steps.push_back(fmt::format("({})", counted(skipped, "node")));
      skipped = 0;
    }
    steps.push_back(shape.empty() ? node.name : fmt::format("{} {}", node.name, shape));
  }
  return join(steps, " -> ");
}

}  // namespace

Finding make_shape_finding(const ShapeWalk& walk, const Blame& blame) {
  const Graph& graph = walk.graph();
  const ShapeWalk::Failure& failure = *walk.failure();
  const Node& blamed = graph.node(blame.node);
  const Node& failed = graph.node(failure.node);
  const std::vector<NodeId> path = path_between(graph, blame.node, failure.node);

  std::vector<std::string> lines;
  if (blame.node == failure.node) {
    lines = {fmt::format("It fails: {}.", failure.message), blame.reason};
  } else {
    lines = {blame.reason, fmt::format("That fails at {} ({}): {}.", failed.name, failed.op->type(),
                                       failure.message)};
  }
  if (path.size() > 1) {
    lines.push_back("Trail: " + trail_text(walk, path));
  }
  lines.push_back(blame.proof);
  std::erase(lines, "");

  const std::string result = result_text(walk, blamed);
  Finding finding{.cause = Cause::BadShape,
                  .node = blamed.name,
                  .detail = blamed.op->type() + (result.empty() ? "" : ", " + result),
                  .message = join(lines, "\n"),
                  .remedy = blame.remedy};
  for (const NodeId id : path) {
    finding.nodes.push_back(graph.node(id).name);
  }
  return finding;
}

std::string list_text(std::span<const int64_t> numbers) {
  std::vector<std::string> items;
  for (const int64_t number : numbers) {
    items.push_back(std::to_string(number));
  }
  return "[" + join(items, ", ") + "]";
}

std::string axes_text(const std::vector<size_t>& axes) {
  std::vector<std::string> items;
  items.reserve(axes.size());
  for (const size_t axis : axes) {
    items.push_back(std::to_string(axis));
  }
  return (axes.size() == 1 ? "axis " : "axes ") + listed(items);
}

std::string changed_inputs_text(const ShapeWalk& walk, const ShapeWalk& other) {
  const Graph& graph = walk.graph();
  std::vector<std::string> items;
  for (const ValueId id : graph.inputs()) {
    if (walk[id].shape != other[id].shape) {
      items.push_back(fmt::format("'{}' at {}", graph.value(id).name, to_string(walk[id].shape)));
    }
  }
  return listed(items, 4);
}

}  // namespace plumb::shapes
