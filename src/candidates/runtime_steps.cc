#include "candidates/runtime_steps.h"

#include "support/error.h"

namespace plumb {
namespace {

class RuntimeSteps {
 public:
  RuntimeSteps(RuntimeSession& session, const ExportedModel& model,
               const Continuations& continuations)
      : session_(session),
        model_(model),
        continuations_(continuations),
        decoder_(require_decoder(model.graph)),
        logits_(model.graph.value(decoder_.logits).name),
        steps_(static_cast<size_t>(continuations.steps())) {}

  /// The runner feeds the cache back itself, so the model is built once.
  std::variant<StepLogits, RuntimeFailure> in_one_build() const {
    std::vector<RuntimeSession::Feedback> feedback;
    for (const CachePair& pair : decoder_.caches) {
      feedback.push_back({present_of(pair), decoder_.inputs[pair.past].name, is_settled(pair)});
    }
    const auto inputs_of = [&](size_t index) {
      const StepId id{index / steps_, static_cast<int64_t>(index % steps_)};
      Tensors inputs = continuations_.inputs_of(id, model_.graph, decoder_);
      for (const CachePair& pair : decoder_.caches) {
        inputs[pair.past] = id.step == 0 ? inputs[pair.past] : Tensor();
      }
      return inputs;
    };
    if (std::optional<RuntimeFailure> failure =
            session_.run(model_.graph, model_.source.get(), continuations_.prompt_count() * steps_,
                         inputs_of, feedback)) {
      return std::move(*failure);
    }
    return [&session = session_, name = logits_, steps = steps_](StepId id) {
      return last_logits(
          session.outputs(id.prompt * steps + static_cast<size_t>(id.step)).at(name));
    };
  }

  /// For a command that knows only single samples.
  std::variant<StepLogits, RuntimeFailure> in_a_build_each(const Workspace& workspace) const {
    const size_t prompts = continuations_.prompt_count();
    std::vector<Tensors> caches(prompts, Tensors(decoder_.inputs.size()));
    std::vector<Tensors> logits(prompts);
    for (size_t step = 0; step < steps_; ++step) {
      workspace.report(fmt::format("Generating with {}", session_.name()), step, steps_);
      const auto inputs_of = [&](size_t prompt) {
        Tensors inputs =
            continuations_.inputs_of({prompt, static_cast<int64_t>(step)}, model_.graph, decoder_);
        for (const CachePair& pair : decoder_.caches) {
          inputs[pair.past] = step == 0 ? inputs[pair.past] : caches[prompt][pair.past];
        }
        return inputs;
      };
      if (std::optional<RuntimeFailure> failure =
              session_.run(model_.graph, model_.source.get(), prompts, inputs_of)) {
        failure->sample = failure->sample * steps_ + step;
        return std::move(*failure);
      }
      for (size_t prompt = 0; prompt < prompts; ++prompt) {
        const Recording outputs = session_.outputs(prompt);
        logits[prompt].push_back(last_logits(outputs.at(logits_)));
        keep_cache(outputs, step == 0, caches[prompt]);
      }
    }
    return [logits = std::move(logits)](StepId id) { return logits[id.prompt][id.step]; };
  }

 private:
  const std::string& present_of(const CachePair& pair) const {
    return model_.graph.value(pair.present).name;
  }

  bool is_settled(const CachePair& pair) const {
    return pair.kind == CachePair::Kind::Cross && decoder_.cache_flag != kNone;
  }

  void keep_cache(const Recording& outputs, bool is_first, Tensors& cache) const {
    for (const CachePair& pair : decoder_.caches) {
      if (is_first || !is_settled(pair)) {
        cache[pair.past] = outputs.at(present_of(pair)).converted(decoder_.inputs[pair.past].dtype);
      }
    }
  }

  /// Logits of another rank are left for the comparison to report.
  static Tensor last_logits(const Tensor& all) {
    Tensor wide = all.converted(DType::Float32);
    if (all.rank() != 3 || all.size() == 0) {
      return wide;
    }
    const Shape& shape = all.shape();
    Tensor last = Tensor::uninitialized(DType::Float32, {shape[0], shape[2]});
    for (int64_t row = 0; row < shape[0]; ++row) {
      std::copy_n(&wide.values<float>()[((row + 1) * shape[1] - 1) * shape[2]], shape[2],
                  &last.mutable_values<float>()[row * shape[2]]);
    }
    return last;
  }

  RuntimeSession& session_;
  const ExportedModel& model_;
  const Continuations& continuations_;
  DecoderBindings decoder_;
  std::string logits_;
  size_t steps_;
};

}  // namespace

std::variant<StepLogits, RuntimeFailure> run_steps_on(RuntimeSession& session,
                                                      const ExportedModel& model,
                                                      const Continuations& continuations,
                                                      const Workspace& workspace) {
  const RuntimeSteps steps(session, model, continuations);
  if (!session.can_feed_back()) {
    return steps.in_a_build_each(workspace);
  }
  workspace.report(fmt::format("Generating with {}", session.name()), 0, 0);
  return steps.in_one_build();
}

}  // namespace plumb
