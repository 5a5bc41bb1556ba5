#include "passes/simplify.h"

#include "graph/rewrite.h"
#include "ops/bodies.h"

namespace plumb {
namespace {

bool has_runnable_bodies(const Node& node) {
  return !bodies_of(node).empty() && node.op->is_supported();
}

Graph simplify_bodies(const Graph& graph) {
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    if (has_runnable_bodies(graph.node(id))) {
      rewrite.replace({id}, {with_bodies(graph.node(id), simplify)});
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace

Graph simplify(const Graph& graph) {
  // Bodies come first because that also drops dead nodes, which then need no folding.
  return fold_batch_norms(fold_constants(simplify_bodies(graph)));
}

}  // namespace plumb
