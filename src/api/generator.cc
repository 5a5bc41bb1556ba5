#include "generation/generator.h"

#include <plumb/v1/generate.h>

#include "api/boundary.h"
#include "data/input_spec.h"
#include "kernels/thread_pool.h"

namespace plumb {

class PLUMB_HIDDEN v1::Generator::State {
 public:
  State(std::shared_ptr<const Engine::State> engine, int threads)
      : engine_(std::move(engine)), pool_(threads), generator_(engine_->require_usable(), pool_) {}

  /// Gives what `action` makes of the generator.
  template <typename Action>
  Tensor use(const Action& action) {
    return api::in_public([&] {
      const api::ExclusiveUse use(is_running_, "the generator");
      engine_->require_usable();
      const MemoryScope memory(engine_->memory);
      return api::published(action(generator_));
    });
  }

  /// Copies, since they are read again at every step. Those that are supplied may be absent.
  plumb::Tensors inputs_of(const Tensors& prompt) const {
    const DecoderBindings& decoder = generator_.decoder();
    const std::vector<InputSpec> specs = input_specs(engine_->engine.graph(), {});
    plumb::Tensors inputs = api::in_order(prompt, engine_->inputs, &decoder);
    Notes unused;
    for (size_t i = 0; i < inputs.size(); ++i) {
      InputSpec spec = specs[i];
      spec.shape = i == decoder.tokens ? std::nullopt : spec.shape;  // It may take one at a time.
      inputs[i] = inputs[i] ? fit_to_input(inputs[i], spec, false, unused).clone() : inputs[i];
    }
    return inputs;
  }

  int64_t length() const { return generator_.length(); }

 private:
  std::shared_ptr<const Engine::State> engine_;
  ThreadPool pool_;
  plumb::Generator generator_;
  std::atomic<bool> is_running_ = false;
};

v1::Generator::Generator(const Engine& engine, const ContextOptions& options)
    : state_(api::in_public([&] {
        return std::make_unique<State>(engine.state_, api::thread_count(options.threads));
      })) {}

v1::Generator::Generator(Generator&& other) noexcept = default;
v1::Generator& v1::Generator::operator=(Generator&& other) noexcept = default;
v1::Generator::~Generator() = default;

v1::Generator::State& v1::Generator::state() {
  if (!state_) {
    throw Error(ErrorKind::Usage, "the generator has been moved from");
  }
  return *state_;
}

v1::Tensor v1::Generator::start(const Tensors& prompt) {
  return state().use(
      [&](plumb::Generator& generator) { return generator.start(state_->inputs_of(prompt)); });
}

v1::Tensor v1::Generator::append(const Tensor& tokens) {
  return state().use(
      [&](plumb::Generator& generator) { return generator.append(api::borrowed(tokens)); });
}

v1::Tensor v1::Generator::generate(const Tensors& prompt, int64_t count,
                                   const std::vector<int64_t>& stop_tokens) {
  return state().use([&](plumb::Generator& generator) {
    return generate_greedily(generator, state_->inputs_of(prompt), {count, stop_tokens});
  });
}

int64_t v1::Generator::length() const noexcept {
  return state_ ? state_->length() : 0;
}

}  // namespace plumb
