#include <unistd.h>

#include "api/boundary.h"
#include "formats/engine_file/engine_file.h"
#include "jobs/writing.h"
#include "ops/array/noise.h"
#include "report/device_report.h"
#include "report/render.h"

namespace plumb {
namespace api {
namespace {

v1::Pictures public_pictures(const ImageOptions& pictures) {
  return {pictures.mean,
          pictures.scale,
          static_cast<v1::ChannelOrder>(pictures.channel_order),
          static_cast<v1::Resize>(pictures.resize),
          pictures.shorter_side,
          static_cast<v1::ResizeFilter>(pictures.filter)};
}

v1::Device public_device(const DeviceInfo& device) {
  return {device.id,     device.name,         std::string(name_of(device.kind)),
          device.driver, device.memory_bytes, device.obstacle};
}

}  // namespace

std::vector<v1::Binding> bindings_of(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<v1::Binding> bindings;
  for (const ValueId id : ids) {
    const Value& value = graph.value(id);
    v1::Binding binding{.name = value.name, .type = static_cast<v1::ElementType>(value.dtype)};
    if (value.declared) {
      binding.shape.emplace();
      for (const Dim& dim : *value.declared) {
        binding.shape->push_back(dim.size);
        binding.symbols.push_back(dim.symbol);
      }
    }
    bindings.push_back(std::move(binding));
  }
  return bindings;
}

}  // namespace api

namespace v1 {

Engine::State::State(Model typed, const Target* export_target,
                     std::shared_ptr<const Backend> backend)
    : model(std::move(typed)),
      engine(with_fresh_noise(model.graph), {.backend = std::move(backend)}),
      inputs(api::bindings_of(model.graph, model.graph.inputs())),
      outputs(api::bindings_of(model.graph, model.graph.outputs())),
      pictures(api::public_pictures(model.pictures)),
      device(api::public_device(engine.options().backend->device())),
      target(export_target),
      process(::getpid()) {}

const plumb::Engine& Engine::State::require_usable() const {
  if (!engine.options().backend->is_cpu() && ::getpid() != process) {
    fail(plumb::ErrorKind::Usage,
         "an engine on {} cannot be used after fork(); start workers as new programs, as the "
         "\"spawn\" method of Python's multiprocessing does",
         device.id);
  }
  return engine;
}

const std::vector<Binding>& Engine::inputs() const noexcept {
  return state_->inputs;
}

const std::vector<Binding>& Engine::outputs() const noexcept {
  return state_->outputs;
}

const Pictures& Engine::pictures() const noexcept {
  return state_->pictures;
}

const Device& Engine::device() const noexcept {
  return state_->device;
}

const std::vector<std::string>& Engine::notes() const noexcept {
  return state_->model.notes;
}

const char* version() noexcept {
  return release();
}

std::vector<Device> devices() {
  return api::in_public([] {
    std::vector<Device> all;
    for (const DeviceInfo& device : list_devices()) {
      all.push_back(api::public_device(device));
    }
    return all;
  });
}

std::vector<std::string> Engine::save(const std::string& path) const {
  return api::in_public([&] {
    Model model = state_->model;
    model.notes.clear();
    FileGuard guard;
    guard.will_read(model.files);
    guard.will_write(path, "saving");
    if (jobs::kind_to_write(path) == jobs::FileKind::Onnx) {
      if (state_->target != nullptr) {
        model.graph = state_->target->export_form(std::move(model.graph));
      }
      jobs::raise_opset_for(model, {});
    }
    jobs::save_model(model, path, guard);
    return model.notes;
  });
}

std::string Engine::serialize() const {
  return api::in_public([&] { return engine_file_bytes(state_->model); });
}

}  // namespace v1
}  // namespace plumb
