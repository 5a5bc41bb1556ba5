#include "diagnose/models/differences.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "candidates/module.h"
#include "diagnose/integers/written_out.h"
#include "diagnose/models/beyond_rounding.h"
#include "diagnose/search.h"
#include "graph/data_flow.h"
#include "passes/raise_opset.h"
#include "support/error.h"
#include "support/memory.h"
#include "support/text.h"

namespace plumb {
namespace {

/// What the outputs must gain, if they still fail, for a difference to count.
constexpr double kTellingGainDb = 3;

std::string kind_of(const ModelPair& pair, const ModelSpan& span,
                    const std::optional<NodeEdit>& edit) {
  if (edit) {
    return edit->kind;
  }
  std::string types = pair.expected(span).op;
  for (const NodeId id : span.nodes) {
    types += " " + pair.model().node(id).op->type();
  }
  return types;
}

/// The spans that are worse than rounding makes them, with those of one kind together. Constants
/// that float16 has lost are for the precision's own diagnosis, and go to `lost`.
std::vector<Difference> suspects_of(const ModelPair& pair, std::vector<ModelSpan>& lost) {
  std::vector<Difference> suspects;
  std::map<std::string, size_t> by_kind;
  for (const ModelSpan& span : pair.spans()) {
    if (pair.counterpart(span).db >= pair.sound_db(span)) {
      continue;
    }
    Budget::check();
    const bool is_misplaced = !describe_misplaced_output(pair, span).empty();
    std::optional<NodeEdit> edit = is_misplaced ? std::nullopt : find_node_edit(pair, span);
    if (span.rounds && !is_misplaced && !differs_beyond_rounding(pair, span, edit)) {
      continue;
    }
    if (pair.is_narrow() && edit && edit->is_lost_in_half) {
      lost.push_back(span);
      continue;
    }
    const size_t position =
        by_kind.try_emplace(kind_of(pair, span, edit), suspects.size()).first->second;
    suspects.resize(std::max(suspects.size(), position + 1));
    suspects[position].spans.push_back(span);
    suspects[position].edits.push_back(std::move(edit));
  }
  return suspects;
}

std::string node_to_blame(const ModelPair& pair, const Difference& fault, size_t place) {
  const std::optional<NodeEdit>& edit = fault.edits[place];
  return edit ? edit->node : pair.name_of(fault.spans[place]);
}

std::string operators_of(const Graph& graph, const std::vector<NodeId>& nodes) {
  const std::vector<bool> is_data = depends_on_data(graph);
  std::vector<std::string> types;
  for (const NodeId id : nodes) {
    const Traits traits = graph.node(id).op->traits();
    if (is_data[graph.node(id).outputs.front()] && !traits.dequantizes && !traits.quantizes) {
      types.push_back(graph.node(id).op->type());
    }
  }
  return types.empty() ? "nothing" : listed(types, 8);
}

std::vector<std::string> list_submodules(const ModelPair& pair, const ModelSpan& span) {
  std::vector<std::string> lines;
  for (const ReferenceTensor& step : pair.module_steps(span)) {
    lines.push_back(fmt::format("{}: {}", step.node, step.op));
  }
  return lines;
}

/// A sentence on a tensor that the span reads, and its counterpart in the reference does not.
std::string describe_wiring(const ModelPair& pair, const ModelSpan& span) {
  const ModelAlignment& alignment = pair.alignment();
  std::set<size_t> theirs;
  for (const NodeId id : pair.reference_nodes(span)) {
    for (const ValueId input : pair.reference().node(id).inputs) {
      theirs.insert(input == kNone ? kNone : alignment.reference.position_of(input));
    }
  }
  for (const ValueId input : span.inputs) {
    if (!theirs.contains(alignment.counterparts[input].position)) {
      return fmt::format("It reads '{}', whose counterpart the reference does not read there.",
                         pair.model().value(input).name);
    }
  }
  return "";
}

/// What differs, where no one edit is known to cure it.
std::string describe_unexplained(const ModelPair& pair, const ModelSpan& span, bool is_whole) {
  if (std::string misplaced = describe_misplaced_output(pair, span); !misplaced.empty()) {
    return misplaced;
  }
  std::vector<std::string> sentences;
  if (is_whole) {
    sentences.push_back(
        fmt::format("None of the tensors inside these {} nodes was found in the reference, so no "
                    "one of them is blamed.",
                    span.nodes.size()));
  } else if (find_module_call(pair.reference()) == nullptr) {
    const std::string own = operators_of(pair.model(), span.nodes);
    const std::string theirs = operators_of(pair.reference(), pair.reference_nodes(span));
    if (own != theirs) {
      sentences.push_back(
          fmt::format("The model has {} there, and the reference {}.", own, theirs));
    }
    sentences.push_back(describe_wiring(pair, span));
    if (sentences.front().empty()) {
      sentences.front() = "The operators are the same, and no change to one of them cures it.";
    }
  } else if (const std::vector<std::string> steps = list_submodules(pair, span); steps.size() > 1) {
    sentences.push_back(fmt::format("The model has {} there, and the reference runs {}.",
                                    operators_of(pair.model(), span.nodes), listed(steps, 4)));
  }
  sentences.push_back(describe_result(pair, span));
  std::erase(sentences, "");
  return join(sentences, " ");
}

std::string describe_node(const ModelPair& pair, const Node& node) {
  const Tensor& result = pair.alignment().values[node.outputs.front()];
  return node.op->type() + (result ? ", " + to_string(result.shape()) : "");
}

Finding finding_of(const ModelPair& pair, const Difference& fault) {
  const Graph& graph = pair.model();
  const ModelSpan& span = fault.spans.front();
  const std::optional<NodeEdit>& edit = fault.edits.front();
  const ReferenceTensor& expected = pair.expected(span);
  const bool is_module = find_module_call(pair.reference()) != nullptr;
  Finding finding{.cause = Cause::ModelDifference,
                  .node = node_to_blame(pair, fault, 0),
                  .is_repairable = !is_module};
  const auto blamed = std::find_if(span.nodes.begin(), span.nodes.end(),
                                   [&](NodeId id) { return graph.node(id).name == finding.node; });
  const bool is_whole = blamed == span.nodes.end();
  finding.detail = is_whole ? fmt::format("{} nodes", span.nodes.size())
                            : describe_node(pair, graph.node(*blamed));
  finding.counterpart = edit ? edit->origin->name : expected.node;
  finding.model_side = list_nodes(graph, span.nodes);
  finding.reference_side = is_module ? list_submodules(pair, span)
                                     : list_nodes(pair.reference(), pair.reference_nodes(span));
  const double db = pair.counterpart(span).db;
  finding.message = fmt::format(
      "From the same inputs, {} something other than the reference's {} ({}){}. {}",
      is_whole ? "they compute" : "it computes",
      finding.counterpart.empty() ? "input" : finding.counterpart,
      edit ? edit->origin->op->type() : (expected.node.empty() ? expected.name : expected.op),
      db > 0 ? ": the results agree to " + describe_db(db) : "",
      edit ? edit->message : describe_unexplained(pair, span, is_whole));
  finding.message = trimmed(finding.message);
  for (size_t place = 0; place < fault.spans.size(); ++place) {
    finding.nodes.push_back(node_to_blame(pair, fault, place));
  }
  if (fault.spans.size() > 1) {
    finding.message +=
        fmt::format("\nThe same goes for {}.", listed(std::span(finding.nodes).subspan(1), 4));
  } else if (is_whole) {
    finding.nodes.clear();
    for (const NodeId id : span.nodes) {
      finding.nodes.push_back(graph.node(id).name);
    }
  }
  finding.remedy =
      is_module
          ? "Look at how that submodule is exported, and at whether it was in the same state then."
          : "Correct the conversion, or let <<plumb fix>> put the reference's version in.";
  return finding;
}

/// The reference's nodes and integers may hold its sizes, which the samples would not show.
void require_sizes_as_open(const ModelPair& pair, const std::string& node) {
  const auto open_sizes = [](const Graph& graph) {
    return std::ranges::any_of(graph.inputs(), [&](ValueId id) {
      const std::optional<DeclaredShape>& shape = graph.value(id).declared;
      return !shape || !std::ranges::all_of(*shape, &Dim::is_fixed);
    });
  };
  if (open_sizes(pair.model()) && !open_sizes(pair.reference())) {
    fail(ErrorKind::Unsupported,
         "the repair at '{}' takes nodes from the reference, whose sizes are fixed where the "
         "model's are open. Export the reference with open sizes, or fix the model's with "
         "<<plumb convert>> and <<shape>>",
         node);
  }
}

/// The graph with those edits, in its own types. A constant behind a Cast or a DequantizeLinear
/// takes that node's place.
Graph with_node_edits(const Graph& graph, const std::map<std::string, const NodeEdit*>& edits) {
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    Node node = graph.node(id);
    if (const auto found = edits.find(node.name); found != edits.end()) {
      const NodeEdit& edit = *found->second;
      node.op = edit.op ? edit.op : node.op;
      if (edit.constant) {
        const Value& old = graph.value(node.inputs.at(edit.input));
        node.inputs[edit.input] =
            rewrite.add_constant(old.name + "_reference", edit.constant.converted(old.dtype));
      }
      rewrite.replace({id}, {std::move(node)});
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace

Differences find_differences(const ModelPair& pair, Comparator& comparator, const Score& before) {
  Differences found{.before = before};
  std::vector<ModelSpan> lost;
  const std::vector<Difference> suspects = suspects_of(pair, lost);
  const auto with = [&](const Sites& chosen) {
    std::vector<ModelSpan> spans = lost;
    for (const size_t position : chosen) {
      spans.insert(spans.end(), suspects[position].spans.begin(), suspects[position].spans.end());
    }
    return pair.grafted(pair.model(), spans);
  };
  const Oracle oracle = [&](const Sites& chosen, double /*needed_db*/) {
    try {
      return comparator.try_variant(with(chosen), {before.sample}).db;
    } catch (const Error& error) {
      if (is_over_memory(error)) {
        throw;
      }
      return kBrokenDb;  // Sizes no longer fit, with only some of the differences gone.
    }
  };
  std::vector<Sites> groups;
  Sites all;
  for (size_t position = 0; position < suspects.size(); ++position) {
    groups.push_back({position});
    all.insert(position);
  }
  const double mark_db = comparator.tolerance().pass_mark_db;
  const double none_db = all.empty() ? kExactDb : oracle({}, kBrokenDb);
  const double all_db = all.empty() ? kBrokenDb : oracle(all, kBrokenDb);
  if (all_db <= none_db + (all_db >= mark_db && none_db < mark_db ? 0 : kTellingGainDb)) {
    return found;
  }
  const double goal_db = std::min(std::max(mark_db, none_db) + 2 * kTellingGainDb, all_db - 1);
  // A module's tensor is computed from the inputs, so it would hide every difference before it.
  const Sites needed =
      find_module_call(pair.reference()) != nullptr
          ? all
          : minimize(std::move(groups), all_db, {.oracle = oracle, .goal_db = goal_db}).sites;
  for (const size_t position : needed) {
    found.faults.push_back(suspects[position]);
  }
  found.after = {needed == all ? all_db : oracle(needed, kBrokenDb), before.sample};
  found.before.db = none_db;
  return found;
}

std::vector<Finding> findings_of(const ModelPair& pair, const Differences& differences) {
  std::vector<Finding> findings;
  for (const Difference& fault : differences.faults) {
    Finding& finding = findings.emplace_back(finding_of(pair, fault));
    finding.sample = pair.workspace().load(differences.before.sample).origin;
    finding.message += fmt::format(
        "\nConfirmed: with the reference's version of {}, the outputs go from {} to {} on {}.",
        differences.faults.size() == 1 ? "it" : "all that is reported here",
        describe_db(differences.before.db), describe_db(differences.after.db), finding.sample);
  }
  return findings;
}

std::optional<Mended> mend_differences(EngineUnderTest& model, bool only_constants) {
  const Graph source = model.graph();
  Verdict before = model.measure();
  if (before.passes() || find_module_call(model.options().reference.value()) != nullptr) {
    return std::nullopt;
  }
  const ModelPair pair(source, *model.options().reference, model.workspace(),
                       before.score().sample);
  std::map<std::string, const NodeEdit*> edits;
  std::vector<ModelSpan> grafts;
  std::vector<Change> changes;
  const Differences found = find_differences(pair, model.comparator(), before.score());
  for (const Difference& fault : found.faults) {
    const std::optional<NodeEdit>& first = fault.edits.front();
    if (only_constants && !first) {
      continue;
    }
    const Finding finding = finding_of(pair, fault);
    for (size_t place = 0; place < fault.spans.size(); ++place) {
      const std::optional<NodeEdit>& edit = fault.edits[place];
      if (!edit || edit->may_hold_sizes) {
        require_sizes_as_open(pair, finding.node);
      }
      if (edit) {
        edits[edit->node] = &*edit;
      } else {
        grafts.push_back(fault.spans[place]);
      }
    }
    const std::string what =
        first ? (first->constant ? "constant" : "operator and attributes") : "nodes";
    changes.push_back({"reference", Cause::ModelDifference, finding.node,
                       fmt::format("Put in the reference's {}, at {}.{}", what,
                                   listed(finding.nodes, 3), first ? " " + first->message : ""),
                       finding.nodes});
  }
  if (changes.empty()) {
    return std::nullopt;
  }
  const Graph mended = pair.grafted(with_node_edits(with_pairs_written_out(source), edits), grafts);
  return Mended{raise_opset(mended, mended.opset()), std::move(changes), std::move(before)};
}

}  // namespace plumb
