#include "candidates/workspace.h"

#include <algorithm>
#include <numeric>

#include "candidates/counterparts.h"
#include "measure/figures.h"
#include "support/budget.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {

Workspace::Workspace(const Graph& model, const Samples& samples, ThreadPool& pool,
                     ProgressCallback progress, Judging judging)
    : input_names_(value_names(model, model.inputs())),
      samples_(samples),
      pool_(pool),
      progress_(std::move(progress)),
      judging_(std::move(judging)) {}

SampleIds Workspace::all_samples() const {
  SampleIds ids(samples_.size());
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

size_t Workspace::add_derived(Sample sample) {
  derived_.push_back(std::move(sample));
  return samples_.size() + derived_.size() - 1;
}

Sample Workspace::load(size_t id) const {
  return id < samples_.size() ? samples_.load(id) : derived_.at(id - samples_.size());
}

std::shared_ptr<const KnownResults> Workspace::known_results(const Graph& graph,
                                                             const ValueIds& values) const {
  return known_ && known_->are_of(graph, values) ? known_ : nullptr;
}

void Workspace::share_caches_of(const Workspace& other) {
  weights_ = other.weights_;
  known_ = other.known_;
}

Engine Workspace::build_with(Graph graph, EngineOptions options) const {
  options.weights = weights_;
  options.winograd = options.winograd && !options.backend->is_cpu();
  return Engine(std::move(graph), std::move(options));
}

std::vector<size_t> Workspace::places_of_inputs(const Graph& graph) const {
  const std::vector<std::string> names = value_names(graph, graph.inputs());
  std::vector<size_t> places = find_counterparts(names, input_names_);
  if (const auto lacking = std::find(places.begin(), places.end(), kNone);
      lacking != places.end()) {
    fail(ErrorKind::Usage, "the reference has an input '{}', but the model's are {}",
         names[static_cast<size_t>(lacking - places.begin())], listed(input_names_));
  }
  return places;
}

Tensors Workspace::feed(const Graph& graph, const Sample& sample) const {
  Tensors inputs;
  for (const size_t position : places_of_inputs(graph)) {
    const Value& input = graph.value(graph.inputs()[inputs.size()]);
    const Tensor& given = sample.inputs[position];
    const bool is_alike =
        is_float(given.dtype()) ? is_float(input.dtype) : is_integer(given.dtype());
    inputs.push_back(is_alike ? given.converted(input.dtype) : given);
  }
  return inputs;
}

void Workspace::observe(const Engine& engine, const SampleIds& samples, std::string_view stage,
                        Observer& observer, const std::function<void(const Sample&)>& on_sample,
                        KnownResults* results) const {
  Context context(engine, pool_);
  for (size_t done = 0; done < samples.size(); ++done) {
    report(stage, done, samples.size());
    Sample sample = load(samples[done]);
    sample.inputs = feed(engine.graph(), sample);
    if (on_sample) {
      on_sample(sample);
    }
    const Tensors& outputs = context.run(sample.inputs, &observer);
    if (results != nullptr) {
      results->add(sample.inputs, outputs);
    }
  }
}

bool Workspace::is_finite_on(const Engine& engine, const Sample& sample) const {
  Context context(engine, pool_);
  const Tensors inputs = feed(engine.graph(), sample);
  return std::ranges::all_of(context.run(inputs), [](const Tensor& output) {
    const Range range = is_float(output.dtype()) ? range_of(output) : Range();
    return range.nans() == 0 && range.infinities() == 0;
  });
}

void Workspace::report(std::string_view stage, size_t done, size_t total) const {
  if (progress_) {
    progress_(stage, done, total);
  }
  // The first of several steps is let through, so that even a short limit gives something to show.
  if (done > 0 || total == 0) {
    Budget::check();
  }
}

}  // namespace plumb
