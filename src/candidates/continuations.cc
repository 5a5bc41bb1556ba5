#include "candidates/continuations.h"

#include "data/decoder_inputs.h"
#include "support/error.h"

namespace plumb {

Continuations::Continuations(const OpenedSamples& prompts, const Graph& model,
                             const Engine& reference, int64_t steps, ThreadPool& pool,
                             const ProgressCallback& progress)
    : DecoderSamples(prompts, model, pool, progress), steps_(steps) {
  Generator generator(reference, pool);
  const auto count = static_cast<size_t>(steps);
  for (size_t i = 0; i < prompts.size(); ++i) {
    Sample sample = prompts.load(i);
    const auto tell = [&](int64_t done) {
      workspace_.report("Generating", i * count + static_cast<size_t>(done) - 1,
                        prompts.size() * count);
    };
    const Tensor tokens = within(sample.origin, [&] {
      return generate_greedily(generator, workspace_.feed(reference.graph(), sample),
                               {steps, {}, tell});
    });
    // The last token is only an answer, and no step reads it.
    const int64_t length = length_of(decoder_, sample.inputs) + steps - 1;
    sample.inputs = step_of(decoder_, continued(decoder_, sample.inputs, tokens), 0, length);
    samples_.push_back(std::move(sample));
  }
}

std::pair<int64_t, int64_t> Continuations::tokens_of(StepId id) const {
  const int64_t end = length_of(decoder_, samples_[id.prompt].inputs) - (steps_ - 1) + id.step;
  return {id.step == 0 ? 0 : end - 1, end};
}

std::string Continuations::origin_of(StepId id) const {
  return fmt::format("step {} after {}", id.step + 1, samples_[id.prompt].origin);
}

Tensors Continuations::inputs_of(StepId id, const Graph& graph,
                                 const DecoderBindings& decoder) const {
  const auto [begin, end] = tokens_of(id);
  return step_of(decoder, workspace_.feed(graph, samples_[id.prompt]), begin, end);
}

StepLogits Continuations::run_on(const Engine& engine) const {
  const auto generator = std::make_shared<Generator>(engine, workspace_.pool());
  return [this, &engine, generator](StepId id) {
    const DecoderBindings& decoder = generator->decoder();
    const Tensors inputs = inputs_of(id, engine.graph(), decoder);
    return within(origin_of(id), [&] {
      return id.step == 0 ? generator->start(inputs) : generator->append(inputs[decoder.tokens]);
    });
  };
}

void Continuations::add_step(StepId id, const Engine& reference) {
  const auto [begin, end] = tokens_of(id);
  const Sample& whole = samples_[id.prompt];
  added_.push_back({fmt::format("{}_step_{}", whole.name, id.step + 1), origin_of(id),
                    on_cache(whole, begin, end, reference)});
}

}  // namespace plumb
