#pragma once

#include "graph/graph.h"
#include "ops/registry.h"

namespace plumb {

/// `node`, with each of its bodies replaced by `transform(body)`.
template <typename Transform>
Node with_bodies(Node node, const Transform& transform) {
  OpSpec spec = node.op->spec();
  for (const Attribute& attribute : node.op->spec().attributes) {
    if (const auto* body = std::get_if<GraphPtr>(&attribute.value)) {
      spec.attributes.set(attribute.name, std::make_shared<const Graph>(transform(**body)));
    }
  }
  node.op = make_op(spec);
  return node;
}

}  // namespace plumb
