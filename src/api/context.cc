#include "api/boundary.h"
#include "kernels/thread_pool.h"

namespace plumb {
namespace api {
namespace {

void require_types(const Tensors& tensors, const std::vector<v1::Binding>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (tensors[i].dtype() != static_cast<DType>(inputs[i].type)) {
      fail(ErrorKind::Usage, "input '{}' takes {}, but was given {}; convert it first",
           inputs[i].name, v1::name_of(inputs[i].type), name_of(tensors[i].dtype()));
    }
  }
}

void require_apart(const Tensor& tensor, const std::string& name, const Tensors& others,
                   const std::vector<v1::Binding>& bindings) {
  const auto address = [](const Tensor& each) { return reinterpret_cast<uintptr_t>(each.data()); };
  for (size_t i = 0; i < others.size(); ++i) {
    if (others[i] && address(tensor) < address(others[i]) + others[i].byte_size() &&
        address(others[i]) < address(tensor) + tensor.byte_size()) {
      fail(ErrorKind::Usage, "the buffer for output '{}' overlaps the memory of '{}'", name,
           bindings[i].name);
    }
  }
}

Tensors output_buffers_of(const v1::Buffers& buffers, const Tensors& inputs,
                          const v1::Engine::State& engine) {
  Tensors output_buffers(buffers.empty() ? 0 : engine.outputs.size());
  for (const auto& [name, buffer] : buffers) {
    const size_t position = find_binding(engine.outputs, name, "output");
    if (output_buffers[position]) {
      fail(ErrorKind::Usage, "output '{}' is given two buffers", name);
    }
    Tensor tensor;
    try {
      tensor = borrowed(buffer);
    } catch (const Error& error) {
      throw error.within(fmt::format("output '{}'", name));
    }
    if (buffer.type != engine.outputs[position].type) {
      fail(ErrorKind::Usage, "output '{}' is {}, but its buffer is for {}", name,
           v1::name_of(engine.outputs[position].type), name_of(tensor.dtype()));
    }
    require_apart(tensor, name, inputs, engine.inputs);
    require_apart(tensor, name, output_buffers, engine.outputs);
    output_buffers[position] = std::move(tensor);
  }
  return output_buffers;
}

}  // namespace

int thread_count(int threads) {
  return threads == 0 ? ThreadPool::default_threads() : threads;
}

}  // namespace api

class PLUMB_HIDDEN v1::Context::State {
 public:
  State(std::shared_ptr<const Engine::State> engine, int threads)
      : engine_(std::move(engine)), pool_(threads), context_(engine_->require_usable(), pool_) {}

  Tensors run(const Tensors& given, const Buffers& buffers) {
    const api::ExclusiveUse use(is_running_, "the context");
    engine_->require_usable();
    const MemoryScope memory(engine_->memory);
    const plumb::Tensors inputs = api::in_order(given, engine_->inputs);
    api::require_types(inputs, engine_->inputs);
    const plumb::Tensors output_buffers = api::output_buffers_of(buffers, inputs, *engine_);
    const plumb::Tensors& outputs = context_.run_into(inputs, output_buffers);

    Tensors results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      // An output with no owner or buffer aliases the caller's input, so it is copied.
      const bool lasts = outputs[i].owner() || Inputs(output_buffers)[i];
      results.add(engine_->outputs[i].name,
                  api::published(lasts ? outputs[i] : outputs[i].clone()));
    }
    return results;
  }

 private:
  std::shared_ptr<const Engine::State> engine_;
  ThreadPool pool_;
  plumb::Context context_;
  std::atomic<bool> is_running_ = false;
};

v1::Context::Context(const Engine& engine, const ContextOptions& options)
    : state_(api::in_public([&] {
        return std::make_unique<State>(engine.state_, api::thread_count(options.threads));
      })) {}

v1::Context::Context(Context&& other) noexcept = default;
v1::Context& v1::Context::operator=(Context&& other) noexcept = default;
v1::Context::~Context() = default;

v1::Tensors v1::Context::run(const Tensors& inputs, const Buffers& buffers) {
  if (!state_) {
    throw Error(ErrorKind::Usage, "the context has been moved from");
  }
  return api::in_public([&] { return state_->run(inputs, buffers); });
}

}  // namespace plumb
