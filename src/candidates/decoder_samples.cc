#include "candidates/decoder_samples.h"

#include "data/decoder_inputs.h"
#include "graph/rewrite.h"

namespace plumb {

DecoderSamples::DecoderSamples(const OpenedSamples& prompts, const Graph& model, ThreadPool& pool,
                               const ProgressCallback& progress)
    : prompts_(prompts),
      workspace_(model, prompts, pool, progress),
      decoder_(require_decoder(model)) {}

Sample DecoderSamples::load(size_t index) const {
  return index < prompts_.size() ? sequence(index) : added_.at(index - prompts_.size());
}

std::string DecoderSamples::name(size_t index) const {
  return index < prompts_.size() ? prompts_.name(index) : load(index).name;
}

Tensors DecoderSamples::on_cache(const Sample& whole, int64_t begin, int64_t end,
                                 const Engine& reference) const {
  Tensors inputs = step_of(decoder_, whole.inputs, begin, end);
  if (begin == 0) {
    return inputs;
  }
  const Graph& graph = reference.graph();
  const DecoderBindings own = require_decoder(graph);
  ValueIds presents;
  for (const CachePair& pair : own.caches) {
    presents.push_back(pair.present);
  }
  const Engine engine(extract(graph, graph.inputs(), presents), reference.options());
  Context context(engine, workspace_.pool());
  const Tensors before = step_of(own, workspace_.feed(graph, whole), 0, begin);
  const Tensors& cache = context.run(before);
  const std::vector<size_t> places = workspace_.places_of_inputs(graph);
  for (size_t i = 0; i < cache.size(); ++i) {
    Tensor& past = inputs[places[own.caches[i].past]];
    past = cache[i].converted(past.dtype());
  }
  return inputs;
}

Sample DecoderSamples::last_step_of(Sample whole, const Engine& reference) const {
  require_prompt(decoder_, whole.inputs);
  if (length_of(decoder_, whole.inputs) == 1) {
    whole.inputs = continued(decoder_, whole.inputs, whole.inputs[decoder_.tokens]);
  }
  const int64_t end = length_of(decoder_, whole.inputs);
  return {whole.name + "_cached", "a step on the cache of " + whole.origin,
          on_cache(whole, end - 1, end, reference)};
}

void DecoderSamples::add_if_answered(const Engine& reference, const std::function<Sample()>& make) {
  // The first sample may be a step already, or the model take no input of that shape.
  const std::optional<Sample> sample = unless_invalid(make);
  const auto is_finite = [&] { return workspace_.is_finite_on(reference, *sample); };
  if (sample && unless_invalid(is_finite).value_or(false)) {
    added_.push_back(*sample);
  }
}

void DecoderSamples::add_last_step(const Engine& reference) {
  add_if_answered(reference, [&] { return last_step_of(prompts_.load(0), reference); });
}

void DecoderSamples::add_padded(const Engine& reference) {
  const auto padded = [&] {
    const Sample first = prompts_.load(0);
    return Sample{first.name + "_padded", first.origin + ", padded on the left",
                  with_left_padding(decoder_, first.inputs)};
  };
  if (decoder_.takes_left_padding) {
    add_if_answered(reference, padded);
    add_if_answered(reference, [&] { return last_step_of(padded(), reference); });
  }
}

}  // namespace plumb
