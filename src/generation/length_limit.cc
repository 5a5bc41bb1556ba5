#include "generation/length_limit.h"

#include <algorithm>

#include "ops/array/slice.h"
#include "ops/microsoft/group_query.h"

namespace plumb {
namespace {

bool is_table(const LengthProbe& probe, ValueId id) {
  const Shape& shape = probe[id].shape;
  return shape.size() >= 2 && !probe.is_activation(id) && !probe.is_switched(id) &&
         probe.always([&](const ShapeWalk& walk, StepLengths) { return walk[id].shape == shape; });
}

/// For a lookup of one row for each token, whose index is its position plus some offset.
std::optional<int64_t> limit_of_lookup(const LengthProbe& probe, const Node& node) {
  const auto offset_in = [&](const ShapeWalk& walk, StepLengths lengths) {
    const Tensor& indices = walk[node.inputs[1]].value;
    const bool is_by_token = indices && (indices.size() == lengths.tokens ||
                                         indices.size() == lengths.tokens * probe.batch());
    return is_by_token ? std::optional(std::ranges::max(indices.to_int64s()) + 1 - lengths.total())
                       : std::nullopt;
  };
  std::optional<int64_t> offset;
  const bool is_steady = probe.always([&](const ShapeWalk& walk, StepLengths lengths) {
    const std::optional<int64_t> found = offset_in(walk, lengths);
    return found && found == (offset = offset ? offset : found);
  });
  return is_steady && offset ? std::optional(probe[node.inputs[0]].shape[0] - *offset)
                             : std::nullopt;
}

/// For a slice that ends at the last token. Past the table it would be cut short.
std::optional<int64_t> limit_of_slice(const LengthProbe& probe, NodeId id, const SliceOp& slice) {
  const Node& node = probe.graph().node(id);
  const Shape& table = probe[node.inputs[0]].shape;
  for (size_t axis = 0; axis < table.size(); ++axis) {
    const auto ends_at_last = [&](const ShapeWalk& walk, StepLengths lengths) {
      if (walk.outcome(id).basis != ShapeWalk::Basis::Computed) {
        return false;
      }
      const AxisSlice part = slice.slices(walk.operands(id))[axis];
      return part.start + part.length == lengths.total();
    };
    if (probe.always(ends_at_last)) {
      return table[axis];
    }
  }
  return std::nullopt;
}

std::optional<int64_t> limit_at(const LengthProbe& probe, NodeId id) {
  const Node& node = probe.graph().node(id);
  const Op& op = *node.op;
  if (op.type() == "RotaryEmbedding" || op.type() == "GroupQueryAttention") {
    const ValueId cosines =
        node.input(op.type() == "RotaryEmbedding" ? size_t{2} : GroupQueryInputs::kCos);
    return probe[cosines].rank() == 2 && is_table(probe, cosines)
               ? std::optional(probe[cosines].shape[0])
               : std::nullopt;
  }
  const auto* slice = dynamic_cast<const SliceOp*>(&op);
  const bool looks_up = (op.is("Gather") && op.attribute<int64_t>("axis", 0) == 0) ||
                        op.type() == "GatherBlockQuantized";
  if ((slice == nullptr && !looks_up) || !is_table(probe, node.inputs[0])) {
    return std::nullopt;
  }
  return looks_up ? limit_of_lookup(probe, node) : limit_of_slice(probe, id, *slice);
}

}  // namespace

std::optional<LengthLimit> find_length_limit(const LengthProbe& probe) {
  std::optional<LengthLimit> least;
  for (NodeId id = 0; id < probe.graph().nodes().size(); ++id) {
    const std::optional<int64_t> tokens = limit_at(probe, id);
    if (tokens && (!least || *tokens < least->tokens)) {
      least = {*tokens, describe(probe.graph().node(id))};
    }
  }
  return least;
}

}  // namespace plumb
