// Recognizes upsampling by what a run of nodes does, and not by how it is written.

#include <algorithm>
#include <numeric>

#include "diagnose/runtimes/equivalents.h"
#include "graph/match.h"
#include "ops/evaluate.h"
#include "ops/registry.h"

namespace plumb {
namespace {

constexpr size_t kLongestReach = 6;

/// The single input whose elements the node rearranges or copies, or kNone if it does anything
/// else.
ValueId moved_input(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  const Traits traits = node.op->traits();
  if (!traits.moves_data() || node.outputs.size() != 1) {
    return kNone;
  }
  const ValueId first = node.inputs[0];
  const bool joins_others =
      traits.role == Role::Joins &&
      std::count(node.inputs.begin(), node.inputs.end(), first) != std::ssize(node.inputs);
  return joins_others || graph.constant(first) ? kNone : first;
}

/// The moving nodes before and after `middle`, each of which only the next one reads.
std::vector<NodeId> chain_through(const Graph& graph, NodeId middle) {
  std::vector<NodeId> chain = {middle};
  for (size_t i = 0; i < kLongestReach; ++i) {
    const ValueId input = moved_input(graph, chain.front());
    const NodeId before = NodeMatch::fusable_producer(graph, input).id();
    if (before != kNone && moved_input(graph, before) != kNone) {
      chain.insert(chain.begin(), before);
    }
    const ValueId output = graph.node(chain.back()).outputs[0];
    const NodeId after = graph.sole_consumer(output);
    if (after != kNone && moved_input(graph, after) == output) {
      chain.push_back(after);
    }
  }
  return chain;
}

Attributes nearest_by_repeating() {
  return {{"mode", std::string("nearest")},
          {"coordinate_transformation_mode", std::string("asymmetric")},
          {"nearest_mode", std::string("floor")}};
}

/// Nothing, unless each size is a multiple of the one before, and some are larger.
std::optional<std::vector<float>> whole_scales(const Shape& from, const Shape& to) {
  if (from.size() != 4 || to.size() != 4 || from == to) {
    return std::nullopt;
  }
  std::vector<float> scales;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 0 || to[axis] == 0 || to[axis] % from[axis] != 0) {
      return std::nullopt;
    }
    const int64_t scale = to[axis] / from[axis];
    scales.push_back(static_cast<float>(scale));
  }
  return scales;
}

/// Whether the run equals a nearest Resize, tried on a tensor whose elements all differ.
bool only_repeats(const Splice& splice, std::span<const NodeId> run,
                  const std::vector<float>& scales) {
  const Graph& graph = splice.graph();
  Tensor numbers(DType::Float32, splice.shape_of(graph.node(run.front()).inputs[0]));
  std::iota(numbers.mutable_values<float>().begin(), numbers.mutable_values<float>().end(), 0.F);

  Tensor moved = numbers;
  for (const NodeId id : run) {
    const Node& node = graph.node(id);
    Tensors inputs;
    for (const ValueId input : node.inputs) {
      inputs.push_back(input == node.inputs[0] ? moved : splice.known_value(input));
      if (input != kNone && !inputs.back()) {
        return false;
      }
    }
    moved = evaluate(node.op, inputs)[0];
  }
  const Tensor resized = evaluate(make_op({"Resize", nearest_by_repeating()}),
                                  {numbers, Tensor(), Tensor::vector(scales)})[0];
  return moved.to_doubles() == resized.to_doubles();
}

}  // namespace

bool write_as_upsampling(Splice& splice) {
  const Graph& graph = splice.graph();
  if (moved_input(graph, splice.id()) == kNone ||
      !is_float(graph.value(splice.node().outputs[0]).dtype)) {
    return false;
  }
  const std::vector<NodeId> chain = chain_through(graph, splice.id());
  const auto middle = std::find(chain.begin(), chain.end(), splice.id());
  for (auto first = chain.begin(); first <= middle; ++first) {
    for (auto end = chain.end(); end > middle; --end) {
      const ValueId source = graph.node(*first).inputs[0];
      const auto scales =
          whole_scales(splice.shape_of(source), splice.shape_of(graph.node(*(end - 1)).outputs[0]));
      if (scales && only_repeats(splice, {first, end}, *scales)) {
        const ValueId no_region = splice.constant(Tensor(DType::Float32, {0}));
        splice.apply("Resize", {source, no_region, splice.constant(Tensor::vector(*scales))},
                     nearest_by_repeating());
        return splice.finish({first, end});
      }
    }
  }
  return false;
}

}  // namespace plumb
