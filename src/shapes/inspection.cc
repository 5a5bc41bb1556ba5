#include "shapes/inspection.h"

#include <limits>
#include <map>
#include <unordered_set>

#include "shapes/explain.h"
#include "shapes/open_sizes.h"
#include "support/error.h"

namespace plumb {

using shapes::ShapeDiagnosis;

namespace {

using Basis = ShapeWalk::Basis;

std::string full_type(const Op& op) {
  return op.spec().domain.empty() ? op.type() : op.spec().domain + "::" + op.type();
}

TensorSummary summarize(const ShapeWalk& walk, ValueId id) {
  const Value& value = walk.graph().value(id);
  return {value.name, value.dtype, value.declared,
          walk[id] ? std::optional(walk[id].shape) : std::nullopt};
}

std::vector<TensorSummary> summarize(const ShapeWalk& walk, const std::vector<ValueId>& ids) {
  std::vector<TensorSummary> tensors;
  tensors.reserve(ids.size());
  for (const ValueId id : ids) {
    tensors.push_back(summarize(walk, id));
  }
  return tensors;
}

/// Counts the elements of each constant once. Integers wider than 16 bits are taken for shapes,
/// axes or indices, and are not counted.
class ParameterCounter {
 public:
  int64_t count(const Graph& graph, const Node& node) {
    int64_t total = 0;
    for (const ValueId input : node.inputs) {
      const Tensor& constant = graph.constant(input);
      const bool is_weight = is_float(constant.dtype()) || size_of(constant.dtype()) <= 2;
      if (constant && is_weight && seen_.insert(constant.address()).second) {
        total += constant.size();
      }
    }
    for (const GraphPtr& body : bodies_of(node)) {
      for (const Node& inner : body->nodes()) {
        total += count(*body, inner);
      }
    }
    return total;
  }

 private:
  std::unordered_set<const void*> seen_;
};

void add_to(OperatorSummary& sum, const LayerSummary& layer) {
  ++sum.nodes;
  sum.parameters += layer.parameters;
  sum.macs += std::min(layer.macs, std::numeric_limits<int64_t>::max() - sum.macs);
}

void list_layers(const ShapeWalk& walk, Inspection& inspection) {
  const Graph& graph = walk.graph();
  ParameterCounter parameters;
  std::map<std::string, OperatorSummary> operators;
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const Node& node = graph.node(id);
    const ShapeWalk::Outcome& outcome = walk.outcome(id);
    inspection.layers.push_back({node.name, full_type(*node.op), summarize(walk, node.outputs),
                                 outcome.basis == Basis::Declared, parameters.count(graph, node),
                                 outcome.macs});
    const LayerSummary& layer = inspection.layers.back();
    operators[layer.type].type = layer.type;
    add_to(operators[layer.type], layer);
    add_to(inspection.total, layer);
    inspection.unchecked_nodes += outcome.basis == Basis::Computed ? 0 : 1;
  }
  for (const auto& [type, sum] : operators) {
    inspection.operators.push_back(sum);
  }
  std::stable_sort(inspection.operators.begin(), inspection.operators.end(),
                   [](const OperatorSummary& a, const OperatorSummary& b) {
                     return std::pair(a.macs, a.nodes) > std::pair(b.macs, b.nodes);
                   });
}

std::vector<UnsupportedNodes> list_unsupported(const ShapeWalk& walk) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
  for_each_node(walk.graph(), [&](const Graph& /*owner*/, const Node& node) {
    if (const auto* op = dynamic_cast<const UnsupportedOp*>(node.op.get())) {
      groups[{full_type(*op), op->reason()}].push_back(node.name);
    }
  });
  for (NodeId id = 0; id < walk.graph().nodes().size(); ++id) {
    const Node& node = walk.graph().node(id);
    if (const std::string& refusal = walk.outcome(id).refusal; !refusal.empty()) {
      groups[{full_type(*node.op), refusal}].push_back(node.name);
    }
  }
  std::vector<UnsupportedNodes> unsupported;
  unsupported.reserve(groups.size());
  for (auto& [key, nodes] : groups) {
    unsupported.push_back({key.first, key.second, std::move(nodes)});
  }
  return unsupported;
}

/// The walk without the nodes that fail, so that the branches beside them still get their shapes.
ShapeWalk past_failures(ShapeWalk walk) {
  constexpr size_t kMostSkipped = 8;
  while (walk.failure() && walk.edits().size() < kMostSkipped) {
    walk = shapes::skipping_failure(walk);
  }
  return walk;
}

Inspection summarize(const ShapeWalk& first_walk, ShapeDiagnosis diagnosis) {
  const ShapeWalk walk = past_failures(first_walk);
  Inspection inspection{.inputs = summarize(walk, walk.graph().inputs()),
                        .outputs = summarize(walk, walk.graph().outputs()),
                        .unsupported = list_unsupported(walk),
                        .findings = std::move(diagnosis.findings),
                        .notes = std::move(diagnosis.notes)};
  list_layers(walk, inspection);
  return inspection;
}

ShapeDiagnosis diagnose(const ShapeWalk& walk) {
  if (walk.failure()) {
    return shapes::explain_failure(walk);
  }
  ShapeDiagnosis diagnosis = shapes::check_declared_shapes(walk);
  for (std::string& note : shapes::probe_open_sizes(walk)) {
    diagnosis.notes.push_back(std::move(note));
  }
  return diagnosis;
}

}  // namespace

std::vector<Doubt> Inspection::doubts() const {
  if (unsupported.empty()) {
    return {};
  }
  return {{Doubt::Kind::NotCompared, "The model has nodes that plumb cannot run.",
           "Export the model without the unsupported nodes, stop before them with <<output "
           "TENSOR>>, or supply them with <<plugin FILE>>."}};
}

Inspection inspect(const Graph& graph, std::vector<Operand> inputs) {
  const ShapeWalk walk(graph, std::move(inputs));
  return summarize(walk, diagnose(walk));
}

Inspection inspect(const Graph& graph) {
  const shapes::AssumedSizes assumed = shapes::assume_open_sizes(graph);
  ShapeDiagnosis diagnosis = diagnose(assumed.walk);
  const bool may_be_our_guess = !assumed.walk.failure() || !diagnosis.is_confirmed;
  if (assumed.is_arbitrary && may_be_our_guess) {
    for (const Finding& finding : diagnosis.findings) {
      diagnosis.notes.push_back(fmt::format(
          "The assumed sizes do not suit {}, which proves nothing; give real ones.", finding.node));
    }
    diagnosis.findings.clear();
  }
  diagnosis.notes.insert(diagnosis.notes.begin(), assumed.notes.begin(), assumed.notes.end());
  return summarize(assumed.walk, std::move(diagnosis));
}

}  // namespace plumb
