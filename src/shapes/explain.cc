#include "shapes/explain.h"

#include <set>

#include "shapes/ancestry.h"
#include "shapes/repairs.h"
#include "shapes/resizing.h"
#include "shapes/trials.h"

namespace plumb::shapes {
namespace {

constexpr size_t kMostFindings = 8;
constexpr size_t kMostTrailSteps = 200;
constexpr size_t kMostOtherSuspects = 300;

struct TestedRepair {
  Repair repair;
  ShapeWalk walk;
  NodeId reach;  ///< The node at which the walk now fails. kNone, the greatest id, if it succeeds.
  size_t contradictions;

  /// Whether this repair gets further than `other`, or as far with fewer contradicted declarations.
  bool beats(const TestedRepair& other) const {
    return reach != other.reach ? reach > other.reach : contradictions < other.contradictions;
  }
};

/// Sorted by `Doubt`. Among equals, nodes on a trail come first, and then those nearer the failure.
std::vector<Repair> possible_repairs(const ShapeWalk& walk,
                                     const std::vector<Mismatch>& mismatches) {
  const Graph& graph = walk.graph();
  std::vector<Repair> repairs;
  std::set<NodeId> considered = {kNone};
  const auto append = [&](std::vector<Repair> more) {
    std::move(more.begin(), more.end(), std::back_inserter(repairs));
  };
  for (const Mismatch& mismatch : mismatches) {
    const size_t length = std::min(own_length(mismatch, mismatches), kMostTrailSteps);
    for (size_t step = 0; step < mismatch.trail.size(); ++step) {
      // Skip nodes that both inputs depend on: changing one affects both, and helps only by chance.
      const NodeId id = graph.producer(mismatch.trail[step].value);
      if (considered.insert(id).second && step < length) {
        append(attribute_repairs(walk, id));
      }
    }
    append(size_repairs(walk, mismatch, length));
  }
  std::vector<NodeId> others = ancestors_of(graph, walk.failure()->node);
  others.resize(std::min(others.size(), kMostOtherSuspects));
  for (const NodeId id : others) {
    if (considered.insert(id).second) {
      append(attribute_repairs(walk, id));
    }
  }
  std::stable_sort(repairs.begin(), repairs.end(),
                   [](const Repair& a, const Repair& b) { return a.doubt < b.doubt; });
  return repairs;
}

/// Counts the declared shapes that a repair contradicts. Those that match the failing walk are left
/// out, since they may have been inferred from the faulty model.
size_t count_contradictions(const ShapeWalk& repaired, const ShapeWalk& failing) {
  std::vector<ValueId> values = contradicted_values(repaired);
  std::erase_if(values, [&](ValueId id) {
    return failing[id] && fits(*failing.graph().value(id).declared, failing[id].shape);
  });
  return values.size();
}

/// Whether the repair makes a node exceed a limit. Later shapes are then unknown, so the failure
/// disappears without being fixed.
bool hides_failure(const ShapeWalk& repaired, const ShapeWalk& failing) {
  for (NodeId id = 0; id <= failing.failure()->node; ++id) {
    if (!repaired.outcome(id).refusal.empty() && failing.outcome(id).refusal.empty()) {
      return true;
    }
  }
  return false;
}

/// The best repair and, if there is one, an equally good repair of another node.
std::vector<TestedRepair> best_repairs(const ShapeWalk& walk,
                                       const std::vector<Mismatch>& mismatches) {
  Trials trials(walk);
  std::vector<TestedRepair> best;
  for (Repair& repair : possible_repairs(walk, mismatches)) {
    std::optional<ShapeWalk> tried = trials.with_edits(repair.edits);
    if (!tried) {
      break;
    }
    const NodeId reach = tried->failure() ? tried->failure()->node : kNone;
    if (reach <= walk.failure()->node || hides_failure(*tried, walk) ||
        passes_untested(*tried, walk) ||
        (repair.doubt > Doubt::Plausible && passes_by_chance(*tried, walk, mismatches))) {
      continue;
    }
    const size_t contradictions = count_contradictions(*tried, walk);
    TestedRepair tested{std::move(repair), std::move(*tried), reach, contradictions};
    if (best.empty() || tested.beats(best.front())) {
      best.clear();
      best.push_back(std::move(tested));
    } else if (best.size() == 1 && !best.front().beats(tested) &&
               tested.repair.node != best.front().repair.node) {
      best.push_back(std::move(tested));
    }
  }
  return best;
}

std::string alternative_text(const Graph& graph, const Repair& other) {
  return fmt::format(" So they do if {} is at fault instead, with {}.", graph.node(other.node).name,
                     other.change);
}

Blame blame_for(const Graph& graph, const std::vector<TestedRepair>& best) {
  const Repair& repair = best.front().repair;
  const NodeId reach = best.front().reach;
  std::string proof = fmt::format("Confirmed: with {}, all shapes fit{}.", repair.change,
                                  reach == kNone ? "" : " as far as " + graph.node(reach).name);
  const bool is_close = repair.doubt >= Doubt::Unusual ||
                        best.back().repair.doubt <= std::max(repair.doubt, Doubt::Plausible);
  if (best.size() > 1 && is_close && repair.doubt != Doubt::Classic) {
    proof += alternative_text(graph, best.back().repair);
  }
  return {repair.node, repair.reason, proof, repair.remedy};
}

/// When no repair works, blames the last node that set one of the conflicting sizes.
Blame unconfirmed_blame(const ShapeWalk& walk, const std::vector<Mismatch>& mismatches) {
  Blame blame{.node = walk.failure()->node,
              .proof = "Not confirmed: no single change that plumb tried makes the shapes fit.",
              .remedy =
                  "Compare the shapes from <<plumb inspect>> with <<layers>> with those in the "
                  "framework that the model came from."};
  if (fails_by_elements(walk)) {
    blame.remedy =
        "The shapes suit this node, but the numbers that it reads do not. Check where they come "
        "from, such as token ids from another model's tokenizer.";
    return blame;
  }
  for (const Mismatch& mismatch : mismatches) {
    for (size_t step = 0; step < own_length(mismatch, mismatches); ++step) {
      if (sets_sizes(walk, mismatch.trail, step)) {
        const Place& place = mismatch.trail[step];
        blame.node = walk.graph().producer(place.value);
        blame.reason = fmt::format("It is the last node to set the size in question: {} on {}.",
                                   to_string(sizes_at(walk, place)), axes_text(place.axes));
        return blame;
      }
    }
  }
  return blame;
}

bool changes_only_open_sizes(const ShapeWalk& fitting, const ShapeWalk& failing) {
  for (size_t i = 0; i < fitting.inputs().size(); ++i) {
    const Shape& shape = fitting.inputs()[i].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != failing.inputs()[i].shape[axis] && !is_open(fitting.graph(), i, axis)) {
        return false;
      }
    }
  }
  return true;
}

/// Whether other input shapes explain the failure better than the best repair of a node does.
bool prefers_resizing(const Resizing& resizing, const ShapeWalk& walk,
                      const std::vector<TestedRepair>& best) {
  if (best.empty()) {
    return true;
  }
  const TestedRepair& tested = best.front();
  if (tested.reach == kNone && tested.repair.doubt == Doubt::Classic) {
    return false;
  }
  if (tested.reach != kNone || resizing.kind == Resizing::Kind::Strides) {
    return true;
  }
  const Doubt doubt = tested.repair.doubt;
  if (resizing.kind == Resizing::Kind::Unexplained) {
    return doubt > Doubt::Possible && changes_only_open_sizes(resizing.fitting, walk);
  }
  // The resizing may win more easily if it changes only dynamic dimensions, whose sizes came from
  // the data, than if it contradicts sizes that the model declares.
  const Doubt most_accepted =
      resizing.kind == Resizing::Kind::Tied ? Doubt::Possible : Doubt::Plausible;
  return changes_only_open_sizes(resizing.fitting, walk) || doubt > most_accepted ||
         (resizing.kind == Resizing::Kind::WrittenSize &&
          tested.repair.node == resizing.blame.node);
}

/// Whether a repair deserves a mention beside the resizing that was preferred to it.
bool is_rival(const TestedRepair& tested, const Resizing& resizing) {
  const Shape& given = Operands(tested.walk.inputs())[0].shape;
  const Shape& fitting = Operands(resizing.fitting.inputs())[0].shape;
  // A repair that compensates for a wrong batch size works only by coincidence.
  const bool keeps_batch = given.empty() || given.front() == fitting.front();
  return keeps_batch && tested.reach == kNone && tested.repair.node != resizing.blame.node &&
         tested.repair.doubt <= Doubt::Possible && resizing.kind != Resizing::Kind::Strides;
}

struct Explanation {
  Finding finding;
  bool is_confirmed = false;
  bool is_specific = false;  ///< It names a known kind of mistake, and not merely a wrong size.
  /// The walk after the correction. Absent if that was in a subgraph.
  std::optional<ShapeWalk> repaired;
};

Explanation explain_in_graph(const ShapeWalk& walk) {
  const std::vector<Mismatch> mismatches = find_mismatches(walk);
  std::vector<TestedRepair> best = best_repairs(walk, mismatches);
  std::optional<Resizing> resizing = find_resizing(walk, mismatches, false);
  if (resizing && prefers_resizing(*resizing, walk, best)) {
    if (!best.empty() && is_rival(best.front(), *resizing)) {
      resizing->blame.proof += alternative_text(walk.graph(), best.front().repair);
    }
    return {make_shape_finding(walk, resizing->blame), true, resizing->kind < Resizing::Kind::Tied,
            std::move(resizing->fitting)};
  }
  if (best.empty()) {
    return {make_shape_finding(walk, unconfirmed_blame(walk, mismatches))};
  }
  return {make_shape_finding(walk, blame_for(walk.graph(), best)), true,
          best.front().repair.doubt <= Doubt::Possible, std::move(best.front().walk)};
}

/// A failure in a subgraph may be caused in the subgraph, or by the inputs that it is given.
Explanation explain(const ShapeWalk& walk) {
  if (!walk.failure()->body) {
    return explain_in_graph(walk);
  }
  Explanation inner = explain(*walk.failure()->body);
  inner.repaired.reset();
  if (inner.is_specific) {
    return inner;
  }
  Explanation outer = explain_in_graph(walk);
  return outer.is_confirmed ? std::move(outer) : std::move(inner);
}

}  // namespace

ShapeWalk skipping_failure(const ShapeWalk& walk) {
  ShapeEdits edits = walk.edits();
  edits[walk.failure()->node].is_skipped = true;
  return {walk.graph(), walk.inputs(), std::move(edits)};
}

ShapeDiagnosis explain_failure(const ShapeWalk& walk) {
  ShapeDiagnosis diagnosis;
  ShapeWalk current = walk;
  while (current.failure() && diagnosis.findings.size() < kMostFindings) {
    Explanation explanation = explain(current);
    diagnosis.findings.push_back(std::move(explanation.finding));
    diagnosis.is_confirmed = diagnosis.is_confirmed && explanation.is_confirmed;
    current = explanation.repaired ? std::move(*explanation.repaired) : skipping_failure(current);
  }
  diagnosis.is_confirmed = diagnosis.is_confirmed && !current.failure();
  // If shapes still fail after every repair, the later findings probably follow from the first.
  if (!diagnosis.is_confirmed && diagnosis.findings.size() > 1) {
    diagnosis.findings.resize(1);
    diagnosis.findings.front().message += "\nThere is more to it: later shapes still do not fit.";
  }
  return diagnosis;
}

}  // namespace plumb::shapes
