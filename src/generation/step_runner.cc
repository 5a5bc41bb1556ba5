#include "generation/step_runner.h"

#include "generation/cached_attention.h"
#include "ops/builder.h"
#include "support/error.h"

namespace plumb {
namespace {

/// The engine then computes the last layers for that token alone.
ValueId add_last_logits(Rewrite& rewrite, ValueId logits) {
  const std::optional<DeclaredShape>& declared = rewrite.value(logits).declared;
  if (declared && declared->size() == 2) {
    return logits;
  }
  Patch patch(rewrite, "last_", kLatestOpset);
  const ValueId last =
      patch.apply("Gather", {logits, patch.integers({-1})}, {{"axis", int64_t{1}}});
  patch.insert_before(rewrite.graph().nodes().size());
  return last;
}

void choose_outputs(Rewrite& rewrite, const DecoderBindings& decoder, StepKind kind,
                    bool feeds_growing, StepGraph& step) {
  ValueIds outputs = {add_last_logits(rewrite, decoder.logits)};
  for (const CachePair& pair : decoder.caches) {
    // After its first step, a merged model gives only placeholders for the encoder's keys.
    const bool is_settled = pair.kind == CachePair::Kind::Cross && kind == StepKind::OneToken;
    if (!is_settled && (feeds_growing || pair.kind != CachePair::Kind::Growing)) {
      outputs.push_back(pair.present);
      step.feedback.push_back(pair.past);
    }
  }
  rewrite.set_outputs(std::move(outputs));
}

/// Repeats a path's conversions on the new tokens alone, before `position`.
ValueId convert_fresh(const LengthProbe& probe, const CachePath& path, NodeId position,
                      Rewrite& rewrite, std::vector<double>& conversions) {
  Patch patch(rewrite);
  ValueId fresh = path.fresh;
  for (const NodeId id : path.conversions) {
    const Node& node = probe.graph().node(id);
    ValueIds inputs = node.inputs;
    for (ValueId& input : inputs) {
      const std::optional<double> factor = probe.steady_number(input);
      conversions.push_back(factor.value_or(static_cast<double>(probe[node.outputs[0]].dtype)));
      input = factor ? input : fresh;
    }
    fresh = patch.apply_as(node.name + "_new", node.op, inputs);
  }
  patch.insert_before(position);
  return fresh;
}

/// The values that follow the length, at which the rest of the graph would begin.
ValueIds find_cut(const Graph& graph, const LengthProbe& probe) {
  ValueIds cut;
  std::vector<bool> is_seen(graph.values().size());
  for (ValueIds pending = graph.outputs(); !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (id == kNone || is_seen[id]) {
      continue;
    }
    is_seen[id] = true;
    if (graph.producer(id) == kNone) {
      continue;
    }
    if (id < probe.graph().values().size() && probe.follows_length(id)) {
      cut.push_back(id);
    } else {
      const ValueIds& inputs = graph.node(graph.producer(id)).inputs;
      pending.insert(pending.end(), inputs.begin(), inputs.end());
    }
  }
  return cut;
}

/// Makes `step` the part of `whole` that is left once the values of `cut` are given.
void take_graph(const Graph& whole, const ValueIds& cut, StepGraph& step) {
  ValueIds given = whole.inputs();
  given.insert(given.end(), cut.begin(), cut.end());
  step.graph = without_unused_inputs(extract(whole, given, whole.outputs()));
  for (const ValueId id : step.graph.inputs()) {
    step.sources.push_back(
        static_cast<size_t>(std::find(given.begin(), given.end(), id) - given.begin()));
  }
}

bool reads_growing_cache(const StepGraph& step, const DecoderBindings& decoder) {
  return std::any_of(decoder.caches.begin(), decoder.caches.end(), [&](const CachePair& pair) {
    return pair.kind == CachePair::Kind::Growing && std::ranges::count(step.sources, pair.past) > 0;
  });
}

}  // namespace

StepGraph StepGraph::as_exported(const Graph& graph, const DecoderBindings& decoder,
                                 StepKind kind) {
  StepGraph step;
  Rewrite rewrite(graph);
  choose_outputs(rewrite, decoder, kind, /*feeds_growing=*/true, step);
  take_graph(std::move(rewrite).finish(), {}, step);
  return step;
}

std::optional<StepGraph> StepGraph::with_cache(const LengthProbe& probe,
                                               const DecoderBindings& decoder, StepKind kind,
                                               KvCache& cache, ThreadPool& pool) {
  const std::optional<std::vector<AttentionSite>> sites = find_attention(probe, decoder);
  if (!sites) {
    return std::nullopt;
  }
  const Graph& graph = probe.graph();
  StepGraph step;
  Rewrite rewrite(graph);
  for (const AttentionSite& site : *sites) {
    std::optional<ScoreStages> stages = ScoreStages::of(probe, site);
    if (!stages) {
      return std::nullopt;
    }
    Node node = graph.node(site.mixing);
    node.inputs = {graph.node(site.scoring).inputs[0],
                   convert_fresh(probe, site.keys, site.mixing, rewrite, step.conversions),
                   convert_fresh(probe, site.values, site.mixing, rewrite, step.conversions)};
    node.inputs.insert(node.inputs.end(), stages->operands().begin(), stages->operands().end());
    const Shape& keys = probe[site.keys.fresh].shape;
    const PageLayout layout(keys[0] * keys[1], keys[3], probe[site.values.fresh].shape[3]);
    node.op = make_cached_attention(cache, cache.add_layer(site.keys.pair, layout),
                                    std::move(*stages), probe[node.outputs[0]].dtype, pool);
    rewrite.replace({site.mixing}, {std::move(node)});
  }
  choose_outputs(rewrite, decoder, kind, /*feeds_growing=*/false, step);
  const Graph whole = std::move(rewrite).finish();
  const ValueIds cut = find_cut(whole, probe);
  step.prelude = Prelude::of(probe, cut);
  take_graph(whole, cut, step);
  return step.prelude && !reads_growing_cache(step, decoder) ? std::optional(std::move(step))
                                                             : std::nullopt;
}

StepRunner::StepRunner(StepGraph step, const EngineOptions& options, ThreadPool& pool)
    : step_(std::move(step)), engine_(std::move(step_.graph), options), context_(engine_, pool) {}

Tensors StepRunner::own_inputs(Tensors inputs, StepLengths lengths, const Tensors& state) const {
  if (step_.prelude) {
    const Tensors results = step_.prelude->run(inputs, lengths);
    inputs.insert(inputs.end(), results.begin(), results.end());
  }
  Tensors own;
  for (const size_t source : step_.sources) {
    own.push_back(Inputs(state)[source] ? state[source] : inputs[source]);
  }
  return own;
}

Tensor StepRunner::run(Tensors inputs, StepLengths lengths, Tensors& state) {
  const Tensors own = own_inputs(std::move(inputs), lengths, state);
  const Tensors& outputs = context_.run(own);
  const Tensor& logits = outputs.front();
  if (logits.rank() < 2 || logits.size() == 0 ||
      logits.size() != logits.shape().front() * logits.shape().back()) {
    fail(ErrorKind::BadShape, "the last token's logits are {}, but must be batch x vocabulary",
         to_string(logits.shape()));
  }
  for (size_t i = 0; i < step_.feedback.size(); ++i) {
    state[step_.feedback[i]] = outputs[1 + i];
  }
  return logits.converted(DType::Float32).reshaped({logits.shape().front(), logits.shape().back()});
}

std::vector<StepProfile> StepRunner::profile(Tensors inputs, StepLengths lengths,
                                             const Tensors& state) {
  return context_.profile(own_inputs(std::move(inputs), lengths, state));
}

}  // namespace plumb
