#include <unordered_map>

#include "shapes/ancestry.h"
#include "shapes/explain.h"
#include "shapes/trials.h"
#include "shapes/wording.h"
#include "support/text.h"

namespace plumb::shapes {
namespace {

constexpr size_t kMostWrongDeclarations = 5;

/// A chain of values whose inferred shapes contradict their declarations, each computed from an
/// earlier one. The chain counts as one mistake.
struct Contradiction {
  std::vector<ValueId> values;  ///< The first is where it begins.
};

std::vector<Contradiction> contradictions_of(const ShapeWalk& walk) {
  const Graph& graph = walk.graph();
  std::vector<Contradiction> runs;
  std::unordered_map<ValueId, size_t> run_of;
  for (const ValueId id : contradicted_values(walk)) {
    const std::vector<ValueId>& inputs = graph.node(graph.producer(id)).inputs;
    const auto cause = std::find_if(inputs.begin(), inputs.end(),
                                    [&](ValueId input) { return run_of.contains(input); });
    const size_t run = cause == inputs.end() ? runs.size() : run_of.at(*cause);
    runs.resize(std::max(runs.size(), run + 1));
    runs[run].values.push_back(id);
    run_of[id] = run;
  }
  return runs;
}

/// The declared shape, with dynamic dimensions taken from `computed`. Absent if that is invalid.
std::optional<Shape> believed_shape(const DeclaredShape& declared, const Shape& computed) {
  Shape shape;
  for (const Dim& dim : declared) {
    const bool is_computed = !dim.is_fixed() && declared.size() == computed.size();
    shape.push_back(is_computed ? computed[shape.size()] : dim.size);
  }
  try {
    element_count(shape);
  } catch (const Error&) {
    return std::nullopt;
  }
  return shape;
}

ShapeEdits believing(const ShapeWalk& walk, std::span<const Contradiction> runs) {
  const Graph& graph = walk.graph();
  ShapeEdits edits;
  for (const Contradiction& run : runs) {
    for (const ValueId id : run.values) {
      const std::vector<ValueId>& outputs = graph.node(graph.producer(id)).outputs;
      const auto position =
          static_cast<size_t>(std::find(outputs.begin(), outputs.end(), id) - outputs.begin());
      if (std::optional<Shape> shape = believed_shape(*graph.value(id).declared, walk[id].shape)) {
        edits[graph.producer(id)].outputs[position] = std::move(*shape);
      }
    }
  }
  return edits;
}

/// The index of the contradiction that makes `believer`, the walk with the declared shapes, fail.
/// Of those upstream of the failure, it is the earliest that breaks a node on its own, or else
/// simply the earliest.
size_t culprit_among(const std::vector<Contradiction>& runs, const ShapeWalk& walk,
                     const ShapeWalk& believer, Trials& trials) {
  const Graph& graph = walk.graph();
  std::vector<bool> leads_there(graph.nodes().size());
  for (const NodeId id : ancestors_of(graph, believer.failure()->node)) {
    leads_there[id] = true;
  }
  size_t first = kNone;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (leads_there[graph.producer(runs[i].values.front())]) {
      first = std::min(first, i);
      const std::optional<ShapeWalk> alone = trials.with_edits(believing(walk, {&runs[i], 1}));
      if (!alone || alone->failure()) {
        return alone ? i : first;
      }
    }
  }
  return first == kNone ? 0 : first;
}

Finding finding_for(ValueId id, const ShapeWalk& walk, const ShapeWalk& believer) {
  const Graph& graph = walk.graph();
  const Value& value = graph.value(id);
  const Node& node = graph.node(graph.producer(id));
  const bool is_custom = !node.op->spec().domain.empty();
  const std::string computed = to_string(walk[id].shape);
  return make_shape_finding(
      believer,
      {.node = graph.producer(id),
       .reason = fmt::format("The model declares its result '{}' as {}, but its inputs and "
                             "attributes give {}. plumb computes shapes, and so can run it; a "
                             "runtime that believes the declaration cannot.",
                             value.name, to_string(*value.declared), computed),
       .proof = fmt::format("Confirmed: with {}, all shapes fit.", computed),
       .remedy = is_custom
                     ? fmt::format("Correct the shape rule of the {} plugin, or of its exporter, "
                                   "to give {}.",
                                   node.op->type(), computed)
                     : "Remove the stale shapes from the model's value_info; <<plumb convert>> "
                       "writes a copy without them."});
}

std::string note_for(const std::vector<Contradiction>& runs, const ShapeWalk& walk) {
  const ValueId first = runs.front().values.front();
  const Value& value = walk.graph().value(first);
  int64_t others = -1;
  for (const Contradiction& run : runs) {
    others += std::ssize(run.values);
  }
  return fmt::format("'{}' is declared as {}, but is {}{}. No node breaks on that.", value.name,
                     to_string(*value.declared), to_string(walk[first].shape),
                     others > 0 ? "; likewise " + counted(others, "other tensor") : "");
}

}  // namespace

std::vector<ValueId> contradicted_values(const ShapeWalk& walk) {
  const Graph& graph = walk.graph();
  std::vector<ValueId> values;
  for (const Node& node : graph.nodes()) {
    for (const ValueId id : node.outputs) {
      const std::optional<DeclaredShape>& declared = graph.value(id).declared;
      if (walk[id] && declared && !fits(*declared, walk[id].shape)) {
        values.push_back(id);
      }
    }
  }
  return values;
}

ShapeDiagnosis check_declared_shapes(const ShapeWalk& walk) {
  ShapeDiagnosis diagnosis;
  std::vector<Contradiction> runs = contradictions_of(walk);
  // Apply all the declarations together, since stale shapes still agree with each other.
  while (!runs.empty() && diagnosis.findings.size() < kMostWrongDeclarations) {
    const ShapeWalk believer(walk.graph(), walk.inputs(), believing(walk, runs));
    if (!believer.failure()) {
      diagnosis.notes.push_back(note_for(runs, walk));
      break;
    }
    Trials trials(walk);
    const size_t culprit = culprit_among(runs, walk, believer, trials);
    diagnosis.findings.push_back(finding_for(runs[culprit].values.front(), walk, believer));
    runs.erase(runs.begin() + static_cast<std::ptrdiff_t>(culprit));
  }
  return diagnosis;
}

}  // namespace plumb::shapes
