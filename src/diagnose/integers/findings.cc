#include "diagnose/integers/findings.h"

#include <fmt/core.h>

#include "support/text.h"

namespace plumb {
namespace {

/// A quantizer gets its own finding if, alone, it scores less than this far above the goal.
constexpr double kSeriousDb = 3;

/// Whether `to` is computed from `from` with no layer of weights in between.
bool carries_on(const Graph& graph, ValueId from, ValueId to) {
  std::set<ValueId> seen;
  for (std::vector<ValueId> pending = {to}; !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (id == kNone || !seen.insert(id).second || graph.producer(id) == kNone) {
      continue;
    }
    const Node& node = graph.node(graph.producer(id));
    if (!is_layer(node) && !node.op->traits().normalizes) {
      pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
    }
  }
  return from != to && seen.contains(from);
}

/// Groups the effects, worst first: each group is a tensor followed by those derived from it, as
/// `carries_on` defines.
std::vector<std::vector<const Effect*>> runs_of(const Graph& graph,
                                                std::vector<const Effect*> effects) {
  std::sort(effects.begin(), effects.end(),
            [](const Effect* a, const Effect* b) { return a->position < b->position; });
  std::vector<std::vector<const Effect*>> runs;
  for (const Effect* effect : effects) {
    const auto is_its_run = [&](const std::vector<const Effect*>& run) {
      return !effect->quantizer.is_weights && !run.front()->quantizer.is_weights &&
             carries_on(graph, graph.find_value(run.front()->quantizer.tensor),
                        graph.find_value(effect->quantizer.tensor));
    };
    const auto run = std::find_if(runs.begin(), runs.end(), is_its_run);
    (run == runs.end() ? runs.emplace_back() : *run).push_back(effect);
  }
  std::stable_sort(runs.begin(), runs.end(), [](const auto& a, const auto& b) {
    return a.front()->score.db < b.front()->score.db;
  });
  return runs;
}

std::vector<std::string> nodes_of(const std::vector<const Effect*>& effects) {
  std::vector<std::string> names;
  for (const Effect* effect : effects) {
    if (std::count(names.begin(), names.end(), effect->quantizer.node) == 0) {
      names.push_back(effect->quantizer.node);
    }
  }
  return names;
}

Finding finding_at(const std::vector<const Effect*>& effects, Cause cause, const Samples& samples) {
  const Quantizer& first = effects.front()->quantizer;
  return {.cause = cause,
          .node = first.node,
          .detail = fmt::format("{}, {}-bit {}", first.op, first.bits,
                                first.is_weights ? "weights" : "tensor"),
          .sample = samples.load(effects.front()->score.sample).origin,
          .nodes = nodes_of(effects)};
}

Finding explain_run(const std::vector<const Effect*>& run, const Reason& reason,
                    const std::string& cure, const Samples& samples) {
  Finding finding = finding_at(run, reason.cause, samples);
  const std::string carried =
      finding.nodes.size() < 2
          ? ""
          : fmt::format(" It carries on to {}.", listed(std::span(finding.nodes).subspan(1), 3));
  finding.message = fmt::format(
      "{}{}\nConfirmed: rounding only this leaves the outputs at {}{}{}.{}{}", reason.numbers,
      carried, describe_db(run.front()->score.db), reason.experiment.empty() ? "" : "; ",
      reason.experiment, cure.empty() ? "" : " ", cure);
  finding.remedy = reason.remedy;
  return finding;
}

struct ExplainedRun {
  std::vector<const Effect*> effects;
  Reason reason;
};

/// Merges the groups that the same data caused, and keeps their order, which is worst first.
std::vector<ExplainedRun> merged_by_origin(std::vector<ExplainedRun> runs) {
  std::vector<ExplainedRun> merged;
  for (ExplainedRun& run : runs) {
    const auto twin = std::find_if(merged.begin(), merged.end(), [&](const ExplainedRun& other) {
      return !run.reason.origin.empty() && other.reason.origin == run.reason.origin;
    });
    if (twin == merged.end()) {
      merged.push_back(std::move(run));
      continue;
    }
    if (run.effects.front()->position < twin->effects.front()->position) {
      std::swap(run, *twin);
    }
    twin->effects.insert(twin->effects.end(), run.effects.begin(), run.effects.end());
  }
  return merged;
}

Finding explain_spread(const std::vector<const Effect*>& effects, const std::string& cure,
                       const Samples& samples) {
  Finding finding = finding_at(effects, Cause::PrecisionLoss, samples);
  finding.message = fmt::format(
      "No one layer is at fault: small rounding errors add up. The largest is this one's, which "
      "alone leaves the outputs at {}; those that count are at {}.\nConfirmed: {}",
      describe_db(effects.front()->score.db), listed(finding.nodes, 4), cure);
  finding.remedy = "Give those layers more bits; <<plumb fix>> finds the fewest that are enough.";
  return finding;
}

}  // namespace

std::vector<Finding> explain_quantizers(const Sensitivity& sensitivity, double goal_db,
                                        const Samples& samples,
                                        const std::function<Reason(const Effect&)>& reason_for) {
  const Graph& graph = sensitivity.quantizers().graph();
  const std::optional<Sites> culprits = sensitivity.culprits(goal_db);
  if (!culprits) {
    return {
        {.node = graph.nodes().back().name,
         .message = "The outputs differ from the reference's even with no tensor rounded.",
         .remedy = "Make sure that the model was made from this reference, and has its weights."}};
  }
  std::vector<const Effect*> serious;
  std::vector<const Effect*> mild;
  for (const Effect& effect : sensitivity.effects()) {
    if (culprits->contains(effect.position)) {
      (effect.score.db < goal_db + kSeriousDb || culprits->size() == 1 ? serious : mild)
          .push_back(&effect);
    }
  }
  std::vector<ExplainedRun> runs;
  for (const std::vector<const Effect*>& run : runs_of(graph, serious)) {
    runs.push_back({run, reason_for(*run.front())});
  }
  runs = merged_by_origin(std::move(runs));
  const std::string cure = fmt::format("Rounding everything but {} leaves the outputs at {}.",
                                       culprits->size() == 1 ? "this" : "what is reported here",
                                       describe_db(sensitivity.db_without(*culprits)));
  std::vector<Finding> findings;
  for (const ExplainedRun& run : runs) {
    findings.push_back(explain_run(run.effects, run.reason, findings.empty() ? cure : "", samples));
  }
  if (!mild.empty()) {
    findings.push_back(
        explain_spread(mild, lowercase(cure.substr(0, 1)) + cure.substr(1), samples));
  }
  return findings;
}

}  // namespace plumb
