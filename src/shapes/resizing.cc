#include "shapes/resizing.h"

#include "shapes/ancestry.h"
#include "shapes/trials.h"
#include "support/text.h"

namespace plumb::shapes {
namespace {

constexpr int kMostFitsCompared = 3;

/// One size as it is in the walk that fits, and in the other.
using SizePair = std::pair<int64_t, int64_t>;

bool shows_pair(const Operand& fitting, const Operand& other, SizePair pair) {
  for (size_t axis = 0; axis < std::min(fitting.rank(), other.rank()); ++axis) {
    if (SizePair(fitting.shape[axis], other.shape[axis]) == pair) {
      return true;
    }
  }
  return false;
}

/// The target shape of a Reshape, Expand, ConstantOfShape or Resize. Empty for other operators.
std::vector<int64_t> target_of(const ShapeWalk& walk, const Node& node) {
  const Op& op = *node.op;
  const bool takes_shape = op.is_any({"Reshape", "Expand", "ConstantOfShape"});
  if (!takes_shape && !(op.is("Resize") && node.inputs.size() == 4)) {
    return {};
  }
  const Tensor& target = walk[node.inputs.empty() ? kNone : node.inputs.back()].value;
  return target ? target.to_int64s() : std::vector<int64_t>();
}

std::string role_of(SizePair pair, const ShapeWalk& fitting, const ShapeWalk& other) {
  for (const ValueId id : fitting.graph().inputs()) {
    if (fitting[id].rank() > 1 && other[id].rank() > 1 &&
        SizePair(fitting[id].shape[0], other[id].shape[0]) == pair) {
      return "batch size";
    }
  }
  for (const ValueId id : fitting.graph().inputs()) {
    if (fitting[id].rank() <= 3 && shows_pair(fitting[id], other[id], pair)) {
      return "sequence length";
    }
  }
  return "size";
}

/// Whether the node's target shape hard-codes this axis of its data: whether the entry for that
/// axis is the same in both walks.
bool target_holds(const ShapeWalk& fitting, const ShapeWalk& other, const Node& node, size_t axis) {
  const std::vector<int64_t> target = target_of(fitting, node);
  const std::vector<int64_t> other_target = target_of(other, node);
  const Shape& data = fitting[node.inputs[0]].shape;
  const Shape& result = fitting[node.outputs[0]].shape;
  for (size_t i = 0; i < std::min({target.size(), other_target.size(), result.size()}); ++i) {
    // A Resize's entry is the scaled size. A failing Reshape's may be a product of several sizes.
    // In a Reshape that succeeds, an equal number at another position is a coincidence.
    const bool is_in_place = count_before(data, axis) == count_before(result, i);
    const bool holds_whole = target[i] == data[axis] && is_in_place;
    const bool holds_merged =
        !other[node.outputs[0]] && target[i] > 1 && data[axis] > 0 && target[i] % data[axis] == 0;
    if (target[i] == other_target[i] &&
        (node.op->is("Resize") ? i == axis : holds_whole || holds_merged)) {
      return true;
    }
  }
  return false;
}

std::optional<Blame> written_size_in(const ShapeWalk& fitting, const ShapeWalk& other, NodeId id) {
  const Node& node = fitting.graph().node(id);
  if (target_of(fitting, node).empty()) {
    return std::nullopt;
  }
  const Operand& data = fitting[node.inputs[0]];
  const Operand& other_data = other[node.inputs[0]];
  const ValueId result = node.outputs[0];
  for (size_t axis = 0; axis < std::min(data.rank(), other_data.rank()); ++axis) {
    const SizePair pair(data.shape[axis], other_data.shape[axis]);
    if (pair.first == pair.second || shows_pair(fitting[result], other[result], pair) ||
        !target_holds(fitting, other, node, axis)) {
      continue;
    }
    const std::string role = role_of(pair, fitting, other);
    return Blame{.node = id,
                 .reason = fmt::format("A {} is written into it: its target shape, {}, is made for "
                                       "an input of {}, and it gets {}.",
                                       role, list_text(target_of(other, node)),
                                       to_string(data.shape), to_string(other_data.shape)),
                 .remedy = fmt::format(
                     "Run the model with {}; or export it again with that axis dynamic, so that "
                     "this node, and any later one like it, takes the {} from its input.",
                     changed_inputs_text(fitting, other), role)};
  }
  return std::nullopt;
}

bool obeys_declarations(const ShapeWalk& failing, const std::vector<Operand>& inputs) {
  const Graph& graph = failing.graph();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<DeclaredShape>& declared = graph.value(graph.inputs()[i]).declared;
    if (declared && !fits(*declared, inputs[i].shape)) {
      return false;
    }
  }
  return true;
}

/// The smallest power of two that divides the working input sizes, and that can be added to them
/// with the shapes still fitting. Only axes on which the two walks differ count.
std::optional<int64_t> period_of(const ShapeWalk& fitting, const ShapeWalk& failing) {
  constexpr int64_t kLargestPeriod = 256;
  Trials trials(fitting);
  for (int64_t period = 2; period <= kLargestPeriod; period *= 2) {
    std::vector<Operand> inputs = fitting.inputs();
    bool divides = true;
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (size_t axis = 0; axis < inputs[i].rank(); ++axis) {
        int64_t& size = inputs[i].shape[axis];
        if (size != failing.inputs()[i].shape[axis]) {
          divides = divides && size % period == 0;
          size += period;
        }
      }
    }
    const std::optional<ShapeWalk> walk = trials.with_inputs(std::move(inputs));
    if (divides && walk && !walk->failure()) {
      return period;
    }
  }
  return std::nullopt;
}

/// The stride of the node between `before` and `after`, if it divides the sizes in `fitting` but
/// not those in `failing`.
std::optional<int64_t> uneven_stride(const ShapeWalk& fitting, const ShapeWalk& failing,
                                     const Place& before, const Place& after) {
  const Shape from = sizes_at(fitting, before);
  const Shape to = sizes_at(fitting, after);
  const Shape uneven = sizes_at(failing, before);
  for (size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
    if (to[i] > 0 && from[i] > to[i] && from[i] % to[i] == 0 &&
        uneven[i] % (from[i] / to[i]) != 0) {
      return from[i] / to[i];
    }
  }
  return std::nullopt;
}

std::optional<Blame> find_uneven_stride(const ShapeWalk& fitting, const ShapeWalk& failing,
                                        const std::vector<Mismatch>& mismatches) {
  const Graph& graph = failing.graph();
  for (const Mismatch& mismatch : mismatches) {
    const std::vector<Place>& trail = mismatch.trail;
    // Start where the branches split, since later roundings may only follow from the first.
    for (size_t step = std::min(own_length(mismatch, mismatches), trail.size() - 1); step > 0;
         --step) {
      const Place& before = trail[step];
      const Place& after = trail[step - 1];
      const std::optional<int64_t> stride = uneven_stride(fitting, failing, before, after);
      const std::optional<int64_t> period = stride ? period_of(fitting, failing) : std::nullopt;
      if (!period) {
        continue;
      }
      return Blame{
          .node = graph.producer(after.value),
          .reason = fmt::format("The strides do not divide the input's size. This node's stride of "
                                "{} must round {} to {}, and the branch that it meets later does "
                                "not come to the same size.",
                                *stride, to_string(sizes_at(failing, before)),
                                to_string(sizes_at(failing, after))),
          .remedy = fmt::format("Pad or resize the input to multiples of {}, such as {}; or make "
                                "the model resize one branch to the size of the other.",
                                *period, changed_inputs_text(fitting, failing))};
    }
  }
  return std::nullopt;
}

bool is_permutation_of_inputs(const ShapeWalk& a, const ShapeWalk& b) {
  const std::vector<ValueId>& inputs = a.graph().inputs();
  return std::all_of(inputs.begin(), inputs.end(), [&](ValueId id) {
    return std::is_permutation(a[id].shape.begin(), a[id].shape.end(), b[id].shape.begin());
  });
}

Blame blame_inputs(const ShapeWalk& fitting, const ShapeWalk& failing) {
  return {.node = failing.failure()->node,
          .reason = fmt::format("The model cannot take {}.", changed_inputs_text(failing, fitting)),
          .remedy = fmt::format("Run the model with {}; or export it again for the size you need.",
                                changed_inputs_text(fitting, failing))};
}

/// Looks for a layout, a constant or a target shape that ties the model to other input shapes.
std::optional<Blame> find_tie(const ShapeWalk& fitting, const ShapeWalk& failing,
                              const std::vector<Mismatch>& mismatches) {
  const Graph& graph = failing.graph();
  Blame blame = blame_inputs(fitting, failing);
  if (is_permutation_of_inputs(fitting, failing)) {
    blame.reason += " The axes seem to be in another order, as NHWC is to NCHW.";
    blame.remedy =
        fmt::format("Transpose the data, to give {}.", changed_inputs_text(fitting, failing));
    return blame;
  }
  for (const Mismatch& mismatch : mismatches) {
    const std::vector<Place>& trail = mismatch.trail;
    const ValueId origin = trail.back().value;
    const NodeId maker = graph.producer(origin);
    if (graph.constant(origin)) {
      blame.node = trail.size() > 1 ? graph.producer(trail[trail.size() - 2].value) : blame.node;
      blame.reason += fmt::format(" This node's constant '{}', of shape {}, ties it to one size.",
                                  graph.value(origin).name, to_string(failing[origin].shape));
      return blame;
    }
    // Reshape is exempt: one that splits an axis has to hard-code the sizes of the parts.
    if (maker != kNone && !graph.node(maker).op->is("Reshape") &&
        !target_of(failing, graph.node(maker)).empty() &&
        sizes_at(fitting, trail.back()) == sizes_at(failing, trail.back())) {
      blame.node = maker;
      blame.reason += fmt::format(" This node's target shape, {}, ties it to one size.",
                                  list_text(target_of(failing, graph.node(maker))));
      return blame;
    }
  }
  return std::nullopt;
}

Resizing explain(ShapeWalk fitting, const ShapeWalk& failing,
                 const std::vector<Mismatch>& mismatches) {
  std::vector<NodeId> suspects = ancestors_of(failing.graph(), failing.failure()->node);
  std::sort(suspects.begin(), suspects.end());
  Resizing::Kind kind = Resizing::Kind::WrittenSize;
  std::optional<Blame> blame = find_written_size(fitting, failing, suspects);
  if (!blame) {
    kind = Resizing::Kind::Strides;
    blame = find_uneven_stride(fitting, failing, mismatches);
  }
  if (!blame) {
    kind = Resizing::Kind::Tied;
    blame = find_tie(fitting, failing, mismatches);
  }
  if (!blame) {
    kind = Resizing::Kind::Unexplained;
    blame = blame_inputs(fitting, failing);
  }
  blame->proof =
      fmt::format("Confirmed: with {}, all shapes fit.", changed_inputs_text(fitting, failing));
  return {std::move(fitting), kind, std::move(*blame)};
}

}  // namespace

bool is_open(const Graph& graph, size_t input, size_t axis) {
  const std::optional<DeclaredShape>& declared = graph.value(graph.inputs()[input]).declared;
  return !declared || axis >= declared->size() || !(*declared)[axis].is_fixed();
}

std::optional<Blame> find_written_size(const ShapeWalk& fitting, const ShapeWalk& other,
                                       const std::vector<NodeId>& nodes) {
  for (const NodeId id : nodes) {
    if (std::optional<Blame> blame = written_size_in(fitting, other, id)) {
      return blame;
    }
  }
  return std::nullopt;
}

ShapeWalk furthest_walk(const ShapeWalk& failing) {
  Trials trials(failing);
  ShapeWalk furthest = failing;
  for (std::vector<Operand>& inputs : other_inputs(failing, find_mismatches(failing))) {
    if (!obeys_declarations(failing, inputs)) {
      continue;
    }
    std::optional<ShapeWalk> walk = trials.with_inputs(std::move(inputs));
    if (walk && walk->failure() && walk->failure()->node > furthest.failure()->node) {
      furthest = std::move(*walk);
    }
  }
  return furthest;
}

std::optional<Resizing> find_resizing(const ShapeWalk& failing,
                                      const std::vector<Mismatch>& mismatches, bool as_declared) {
  Trials trials(failing);
  std::optional<Resizing> best;
  int fit_count = 0;
  for (std::vector<Operand>& inputs : other_inputs(failing, mismatches)) {
    if (as_declared && !obeys_declarations(failing, inputs)) {
      continue;
    }
    std::optional<ShapeWalk> walk = trials.with_inputs(std::move(inputs));
    // A node whose shapes can no longer be inferred, for lack of constant inputs, has not passed.
    if (!walk || walk->failure() || passes_by_chance(*walk, failing, mismatches) ||
        walk->outcome(failing.failure()->node).basis != ShapeWalk::Basis::Computed ||
        passes_untested(*walk, failing)) {
      continue;
    }
    Resizing found = explain(std::move(*walk), failing, mismatches);
    if (found.kind < Resizing::Kind::Tied) {
      return found;
    }
    if (!best || found.kind < best->kind) {
      best = std::move(found);
    }
    if (++fit_count == kMostFitsCompared) {
      break;
    }
  }
  return best;
}

}  // namespace plumb::shapes
