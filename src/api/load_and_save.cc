#include <cmath>

#include <filesystem>
#include "api/boundary.h"
#include "api/integers.h"
#include "api/plugins.h"
#include "api/workflow.h"
#include "data/resample.h"
#include "formats/engine_file/engine_file.h"
#include "formats/load_model.h"
#include "formats/onnx/load_onnx.h"
#include "graph/rewrite.h"
#include "ops/plugins/bind.h"
#include "support/files.h"

namespace plumb {
namespace api {
namespace {

Model read_bytes(std::string_view text, const Limits& limits) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(text));
  if (is_engine_file(bytes)) {
    return read_engine_file(bytes, {}, limits);
  }
  std::optional<Model> model = read_onnx(bytes, limits);
  if (!model) {
    fail(ErrorKind::Malformed, "the {} bytes are neither a whole ONNX model nor an engine file",
         bytes.size());
  }
  return std::move(*model);
}

DType type_of(v1::Precision precision) {
  switch (precision) {
    case v1::Precision::Fp32:
      return DType::Float32;
    case v1::Precision::Fp16:
      return DType::Float16;
    case v1::Precision::Bf16:
      return DType::BFloat16;
    case v1::Precision::Int8:
    case v1::Precision::Int12:
    case v1::Precision::Int16:
      fail(ErrorKind::Usage,
           "an integer precision is for the whole model, or for layers of a model that has one");
  }
  fail(ErrorKind::Usage, "{} is not one of plumb's precisions", static_cast<int>(precision));
}

ImageOptions inner_pictures(const v1::Pictures& pictures) {
  for (const std::vector<double>* numbers : {&pictures.mean, &pictures.scale}) {
    if (!std::all_of(numbers->begin(), numbers->end(), [](double x) { return std::isfinite(x); })) {
      fail(ErrorKind::Usage, "the mean and scale of pictures must be finite");
    }
  }
  if (pictures.shorter_side < 0 || pictures.shorter_side > kLongestShorterSide) {
    fail(ErrorKind::Usage, "shorter_side must be from 0 to {}; found {}", kLongestShorterSide,
         pictures.shorter_side);
  }
  const bool crops = pictures.shorter_side > 0;
  if (crops && pictures.resize == v1::Resize::Letterbox) {
    fail(ErrorKind::Usage, "shorter_side crops, and so contradicts a letterbox; drop one of them");
  }
  return {.mean = pictures.mean,
          .scale = pictures.scale,
          .channel_order = static_cast<ChannelOrder>(pictures.channel_order),
          .resize = crops ? ResizeMode::Crop : static_cast<ResizeMode>(pictures.resize),
          .shorter_side = pictures.shorter_side,
          .filter = static_cast<ResizeFilter>(pictures.resize_filter)};
}

int64_t chosen_limit(std::string_view name, int64_t given, int64_t usual,
                     int64_t most = INT64_MAX) {
  if (given < 0 || given > most) {
    fail(ErrorKind::Usage, "{} must be from 1 to {}, or 0 for the default; found {}", name, most,
         given);
  }
  return given == 0 ? usual : given;
}

Limits inner_limits(const v1::Limits& given) {
  const Limits usual;
  return {chosen_limit("max_tensor", given.max_tensor, usual.tensor_bytes),
          chosen_limit("max_memory", given.max_memory, usual.memory_bytes),
          chosen_limit("max_nesting", given.max_nesting, usual.nesting, Limits::kDeepestNesting),
          chosen_limit("max_iterations", given.max_iterations, usual.iterations)};
}

}  // namespace

int64_t memory_limit_of(const v1::BuildOptions& options) {
  return inner_limits(options.limits).memory_bytes;
}

PluginSet plugins_of(const v1::BuildOptions& options) {
  PluginSet plugins;
  for (const v1::Plugin& plugin : options.plugins) {
    if (plugin.table() != nullptr) {
      add_plugin_table(plugins, *plugin.table());
    } else {
      add_plugin_file(plugins, plugin.path());
    }
  }
  return plugins;
}

Model read_model(const v1::Source& source, const v1::BuildOptions& options,
                 const v1::ConvertOptions& edits) {
  const LoadOptions loading{.weights = source.weights(),
                            .outputs = options.outputs,
                            .added_outputs = edits.added_outputs,
                            .new_inputs = edits.inputs,
                            .input_shapes = {edits.shapes.begin(), edits.shapes.end()},
                            .plugins = plugins_of(options),
                            .limits = inner_limits(options.limits),
                            .external_data = FileAccess::Copy};
  Model model = source.bytes() ? read_bytes(*source.bytes(), loading.limits)
                               : load_model(source.path(), loading);
  if (source.bytes()) {
    bind_plugins(model, loading.plugins);
    if (!model.is_built) {
      model.source_hash = hash_of(std::as_bytes(std::span(*source.bytes())));
    }
  }
  if (!options.outputs.empty()) {
    model.graph = extract_outputs(model.graph, options.outputs);
  }
  record_source(model);
  // An engine may be saved after the program has changed its folder.
  for (std::string& file : model.files) {
    file = std::filesystem::absolute(file);
  }
  if (options.pictures) {
    model.pictures = inner_pictures(*options.pictures);
  }
  return model;
}

Model open_model(const v1::Source& source, const v1::BuildOptions& options) {
  Model model = read_model(source, options);
  simplify_once(model);
  require_supported(model.graph);
  return model;
}

Graph open_reference(const v1::Source& source, const v1::BuildOptions& options, Model& model) {
  Model reference = within("the reference", [&] {
    return open_model(
        source, {.outputs = options.outputs, .plugins = options.plugins, .limits = options.limits});
  });
  note_other_source(model, reference, "the reference");
  model.files.insert(model.files.end(), reference.files.begin(), reference.files.end());
  return std::move(reference.graph);
}

PrecisionRequest request_of(const v1::BuildOptions& options) {
  if (integer_bits_of(options.precision)) {
    return {};
  }
  PrecisionRequest request{.accumulator = type_of(options.accumulate)};
  if (request.accumulator == DType::BFloat16) {
    fail(ErrorKind::Usage, "sums accumulate in fp32 or fp16, and not in bf16");
  }
  if (options.precision) {
    request.type = type_of(*options.precision);
  }
  for (const v1::LayerPrecision& layer : options.layer_precisions) {
    request.layers.push_back({layer.glob, type_of(layer.precision)});
  }
  return request;
}

}  // namespace api

namespace v1 {

const char* version() noexcept {
  return release();
}

std::vector<std::string> Engine::save(const std::string& path) const {
  return api::in_public([&] {
    Model model = state_->model;
    model.notes.clear();
    FileGuard guard;
    guard.will_read(model.files);
    guard.will_write(path, "saving");
    if (kind_to_write(path) == FileKind::Onnx) {
      convert_opset_for(model, {});
    }
    for (std::string& note : save_model(model, path, guard)) {
      model.notes.push_back(std::move(note));
    }
    return model.notes;
  });
}

std::string Engine::serialize() const {
  return api::in_public([&] { return engine_file_bytes(state_->model); });
}

Engine load(const Source& source, const BuildOptions& options) {
  return api::in_public([&] {
    const MemoryScope memory(api::memory_limit_of(options));
    if (api::Building(source, options).scheme) {
      fail(plumb::ErrorKind::Usage,
           "integer ranges are learned from real data; call build with some");
    }
    const PrecisionRequest request = api::request_of(options);
    Model model = api::open_model(source, options);
    model.graph = with_precision(std::move(model.graph), request);
    if (!request.changes_nothing() && is_narrow_float(coarsest_type(model.graph))) {
      model.notes.insert(model.notes.begin(),
                         fmt::format("nothing was checked in {}; build checks it on data",
                                     name_of(coarsest_type(model.graph))));
    }
    return Engine(std::make_shared<const Engine::State>(std::move(model)));
  });
}

}  // namespace v1
}  // namespace plumb
