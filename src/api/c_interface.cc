// The C interface, written on the public C++ one alone.

#include <plumb/plumb.h>
#include <plumb/plumb_c.h>

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <new>

// NOLINTBEGIN(readability-identifier-naming): the names are C's.
struct plumb_error {
  int32_t kind;
  std::string message;
};

struct plumb_engine {
  plumb::Engine engine;
};

struct plumb_device_list {
  std::vector<plumb::Device> devices;
};

struct plumb_context {
  plumb::Context context;
  std::optional<plumb::Tensors> outputs;
};

struct plumb_generator {
  plumb::Generator generator;
  std::optional<plumb::Tensor> result;
};
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr int32_t kMaxRank = 16;

/// Reporting this must not need memory. It is never written or freed.
plumb_error* out_of_memory() noexcept {
  static const plumb_error error{PLUMB_ERROR_LIMIT, "out of memory"};
  return const_cast<plumb_error*>(&error);
}

plumb_error* make_error(int32_t kind, const char* message) noexcept {
  try {
    return new plumb_error{kind, message};
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  }
}

template <typename Action>
plumb_error* guarded(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const plumb::Error& error) {
    return make_error(static_cast<int32_t>(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::length_error&) {
    return out_of_memory();
  } catch (const std::exception& error) {
    return make_error(PLUMB_ERROR_INTERNAL, error.what());
  } catch (...) {
    return make_error(PLUMB_ERROR_INTERNAL, "an unknown exception");
  }
}

[[noreturn]] void misuse(const std::string& message) {
  throw plumb::Error(plumb::ErrorKind::Usage, message);
}

template <typename T>
T* given(T* pointer, const char* name) {
  if (pointer == nullptr) {
    misuse(fmt::format("{} is NULL", name));
  }
  return pointer;
}

plumb::Tensor from_c(const plumb_tensor& tensor) {
  if (tensor.rank < 0 || tensor.rank > kMaxRank || (tensor.rank > 0 && tensor.shape == nullptr)) {
    misuse(fmt::format("tensor '{}' needs a rank from 0 to {}, and as many sizes; its rank is {}",
                       tensor.name == nullptr ? "" : tensor.name, kMaxRank, tensor.rank));
  }
  return {static_cast<plumb::ElementType>(tensor.type),
          plumb::Shape(tensor.shape, tensor.shape + tensor.rank), tensor.data, tensor.byte_size};
}

plumb::Tensors from_c(const plumb_tensor* inputs, size_t count) {
  plumb::Tensors named;
  for (size_t i = 0; i < count; ++i) {
    const plumb_tensor& input = given(inputs, "inputs")[i];
    named.add(given(input.name, "an input's name"), from_c(input));
  }
  return named;
}

plumb_tensor to_c(const char* name, const plumb::Tensor& tensor) {
  return {name,
          static_cast<plumb_type>(tensor.type()),
          static_cast<int32_t>(tensor.shape().size()),
          tensor.shape().data(),
          tensor.bytes(),
          tensor.byte_size()};
}

/// Keeps what `step` gives, for `result` to point to.
template <typename Step>
plumb_error* generator_step(plumb_generator* generator, const char* name, plumb_tensor* result,
                            const Step& step) {
  return guarded([&] {
    plumb_tensor& place = *given(result, name);
    plumb::Tensor made = step(given(generator, "generator")->generator);
    place = to_c(name, generator->result.emplace(std::move(made)));
  });
}

plumb_binding binding_at(const std::vector<plumb::Binding>& bindings, size_t index) {
  if (index >= bindings.size()) {
    misuse(fmt::format("there is no binding {}; the count is {}", index, bindings.size()));
  }
  const plumb::Binding& binding = bindings[index];
  return {binding.name.c_str(), static_cast<plumb_type>(binding.type),
          binding.shape ? static_cast<int32_t>(binding.shape->size()) : -1,
          binding.shape ? binding.shape->data() : nullptr};
}

plumb_device to_c(const plumb::Device& device) {
  return {device.id.c_str(),     device.name.c_str(), device.kind.c_str(),
          device.driver.c_str(), device.memory_bytes, device.obstacle.c_str()};
}

/// A program that was built with an earlier header has a shorter struct.
plumb_load_options completed(const plumb_load_options* options) {
  plumb_load_options whole{};
  const size_t size = given(options, "options")->struct_size;
  if (size != sizeof(whole) && size != offsetof(plumb_load_options, device)) {
    misuse(fmt::format("struct_size must be sizeof(plumb_load_options), which is {}; found {}",
                       sizeof(whole), size));
  }
  std::memcpy(&whole, options, size);
  return whole;
}

void load(const plumb::Source& source, const plumb_load_options& chosen, plumb_engine** engine) {
  plumb_engine*& result = *given(engine, "engine");
  plumb::BuildOptions options{
      .limits = {chosen.max_tensor, chosen.max_memory, chosen.max_nesting, chosen.max_iterations},
      .device = chosen.device == nullptr ? "" : chosen.device};
  for (size_t i = 0; i < chosen.plugin_count; ++i) {
    options.plugins.emplace_back(given(given(chosen.plugins, "plugins")[i], "a plugin's path"));
  }
  result = new plumb_engine{plumb::load(source, options)};
}

}  // namespace

const char* plumb_version() {
  return plumb::version();
}

int32_t plumb_error_kind(const plumb_error* error) {
  return error == nullptr ? 0 : error->kind;
}

const char* plumb_error_message(const plumb_error* error) {
  return error == nullptr ? "" : error->message.c_str();
}

void plumb_error_free(plumb_error* error) {
  if (error != out_of_memory()) {
    delete error;
  }
}

size_t plumb_type_size(plumb_type type) {
  size_t size = 0;
  plumb_error_free(guarded([&] { size = plumb::size_of(static_cast<plumb::ElementType>(type)); }));
  return size;
}

plumb_error* plumb_convert(const plumb_tensor* from, const plumb_buffer* to) {
  return guarded([&] {
    const auto type = static_cast<plumb::ElementType>(given(to, "to")->type);
    const plumb::Tensor result = from_c(*given(from, "from")).converted(type);
    if (result.byte_size() > to->byte_size) {
      misuse(fmt::format("{} elements of {} take {} bytes, but the buffer has {}", result.size(),
                         plumb::name_of(type), result.byte_size(), to->byte_size));
    }
    if (result.byte_size() > 0) {
      std::memcpy(given(to->data, "the buffer's data"), result.bytes(), result.byte_size());
    }
  });
}

plumb_error* plumb_engine_load(const char* path, plumb_engine** engine) {
  return plumb_engine_load_with_plugins(path, nullptr, 0, engine);
}

plumb_error* plumb_engine_load_bytes(const void* data, size_t size, plumb_engine** engine) {
  return plumb_engine_load_bytes_with_plugins(data, size, nullptr, 0, engine);
}

plumb_error* plumb_engine_load_with_plugins(const char* path, const char* const* plugins,
                                            size_t plugin_count, plumb_engine** engine) {
  const plumb_load_options options{sizeof(options), plugins, plugin_count};
  return plumb_engine_load_with_options(path, &options, engine);
}

plumb_error* plumb_engine_load_bytes_with_plugins(const void* data, size_t size,
                                                  const char* const* plugins, size_t plugin_count,
                                                  plumb_engine** engine) {
  const plumb_load_options options{sizeof(options), plugins, plugin_count};
  return plumb_engine_load_bytes_with_options(data, size, &options, engine);
}

plumb_error* plumb_engine_load_with_options(const char* path, const plumb_load_options* options,
                                            plumb_engine** engine) {
  return guarded([&] { load(given(path, "path"), completed(options), engine); });
}

plumb_error* plumb_engine_load_bytes_with_options(const void* data, size_t size,
                                                  const plumb_load_options* options,
                                                  plumb_engine** engine) {
  return guarded([&] {
    load(plumb::Source::from_bytes(given(data, "data"), size), completed(options), engine);
  });
}

void plumb_engine_free(plumb_engine* engine) {
  delete engine;
}

plumb_error* plumb_engine_device(const plumb_engine* engine, plumb_device* device) {
  return guarded(
      [&] { *given(device, "device") = to_c(given(engine, "engine")->engine.device()); });
}

plumb_error* plumb_device_list_create(plumb_device_list** list) {
  return guarded([&] {
    plumb_device_list*& result = *given(list, "list");
    result = new plumb_device_list{plumb::devices()};
  });
}

void plumb_device_list_free(plumb_device_list* list) {
  delete list;
}

size_t plumb_device_list_count(const plumb_device_list* list) {
  return list == nullptr ? 0 : list->devices.size();
}

plumb_error* plumb_device_list_get(const plumb_device_list* list, size_t index,
                                   plumb_device* device) {
  return guarded([&] {
    if (index >= given(list, "list")->devices.size()) {
      misuse(fmt::format("there is no device {}; the count is {}", index, list->devices.size()));
    }
    *given(device, "device") = to_c(list->devices[index]);
  });
}

size_t plumb_engine_input_count(const plumb_engine* engine) {
  return engine == nullptr ? 0 : engine->engine.inputs().size();
}

size_t plumb_engine_output_count(const plumb_engine* engine) {
  return engine == nullptr ? 0 : engine->engine.outputs().size();
}

plumb_error* plumb_engine_input(const plumb_engine* engine, size_t index, plumb_binding* binding) {
  return guarded([&] {
    *given(binding, "binding") = binding_at(given(engine, "engine")->engine.inputs(), index);
  });
}

plumb_error* plumb_engine_output(const plumb_engine* engine, size_t index, plumb_binding* binding) {
  return guarded([&] {
    *given(binding, "binding") = binding_at(given(engine, "engine")->engine.outputs(), index);
  });
}

plumb_error* plumb_context_create(const plumb_engine* engine, int32_t threads,
                                  plumb_context** context) {
  return guarded([&] {
    plumb_context*& result = *given(context, "context");
    result = new plumb_context{plumb::Context(given(engine, "engine")->engine, {threads})};
  });
}

void plumb_context_free(plumb_context* context) {
  delete context;
}

plumb_error* plumb_context_run(plumb_context* context, const plumb_tensor* inputs,
                               size_t input_count, const plumb_buffer* buffers,
                               size_t buffer_count) {
  return guarded([&] {
    const plumb::Tensors named_inputs = from_c(inputs, input_count);
    plumb::Buffers named_buffers;
    for (size_t i = 0; i < buffer_count; ++i) {
      const plumb_buffer& buffer = given(buffers, "buffers")[i];
      named_buffers.emplace_back(given(buffer.name, "a buffer's name"),
                                 plumb::Buffer{static_cast<plumb::ElementType>(buffer.type),
                                               buffer.data, buffer.byte_size});
    }
    context->outputs = given(context, "context")->context.run(named_inputs, named_buffers);
  });
}

plumb_error* plumb_context_output(const plumb_context* context, const char* name,
                                  plumb_tensor* output) {
  return guarded([&] {
    if (!given(context, "context")->outputs) {
      misuse("the context has not run yet");
    }
    const plumb::Tensors& outputs = *context->outputs;
    const plumb::Tensor& tensor = outputs[given(name, "name")];
    const auto entry = std::find_if(outputs.begin(), outputs.end(),
                                    [&](const auto& other) { return other.first == name; });
    *given(output, "output") = to_c(entry->first.c_str(), tensor);
  });
}

plumb_error* plumb_generator_create(const plumb_engine* engine, int32_t threads,
                                    plumb_generator** generator) {
  return guarded([&] {
    plumb_generator*& result = *given(generator, "generator");
    result = new plumb_generator{plumb::Generator(given(engine, "engine")->engine, {threads})};
  });
}

void plumb_generator_free(plumb_generator* generator) {
  delete generator;
}

plumb_error* plumb_generator_start(plumb_generator* generator, const plumb_tensor* prompt,
                                   size_t input_count, plumb_tensor* logits) {
  return generator_step(generator, "logits", logits, [&](plumb::Generator& own) {
    return own.start(from_c(prompt, input_count));
  });
}

plumb_error* plumb_generator_append(plumb_generator* generator, const plumb_tensor* tokens,
                                    plumb_tensor* logits) {
  return generator_step(generator, "logits", logits, [&](plumb::Generator& own) {
    return own.append(from_c(*given(tokens, "tokens")));
  });
}

plumb_error* plumb_generator_generate(plumb_generator* generator, const plumb_tensor* prompt,
                                      size_t input_count, int64_t count, plumb_tensor* tokens) {
  return generator_step(generator, "tokens", tokens, [&](plumb::Generator& own) {
    return own.generate(from_c(prompt, input_count), count);
  });
}

int64_t plumb_generator_length(const plumb_generator* generator) {
  return generator == nullptr ? 0 : generator->generator.length();
}
