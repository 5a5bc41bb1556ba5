#include "jobs/loading.h"

#include <algorithm>

#include "align/fit_reference.h"
#include "formats/caffe/load_caffe.h"
#include "formats/engine_file/engine_file.h"
#include "formats/onnx/load_onnx.h"
#include "graph/rewrite.h"
#include "jobs/caffe_sizes.h"
#include "ops/plugins/bind.h"
#include "passes/simplify.h"
#include "targets/targets.h"

namespace plumb::jobs {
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

LoadOptions load_options(const Request& request, const ModelSource& source) {
  return {.weights = source.weights,
          .outputs = request.outputs,
          .plugins = request.plugins,
          .limits = request.limits,
          .access = request.owns_process ? FileAccess::Map : FileAccess::Copy};
}

Model read_source(const ModelSource& source, const LoadOptions& options) {
  if (source.module) {
    fail(ErrorKind::Usage,
         "a module can only be the reference; export it, and give the file as the model");
  }
  if (!source.bytes) {
    return load_model_or_project(source.path, options);
  }
  Model model = read_bytes(*source.bytes, options.limits);
  bind_plugins(model, options.plugins);
  if (!model.is_built) {
    model.source_hash = hash_of(std::as_bytes(std::span(*source.bytes)));
  }
  return model;
}

void take_outputs(Model& model, const Request& request) {
  request.guard->will_read(model.files);
  if (!request.outputs.empty()) {
    model.graph =
        within("<<output>>", [&] { return extract_outputs(model.graph, request.outputs); });
  }
}

}  // namespace

void read_model(Job& job, bool only_to_describe) {
  const Request& request = job.request();
  LoadOptions options = load_options(request, request.model);
  options.added_outputs = request.edits.added_outputs;
  options.new_inputs = request.edits.new_inputs;
  options.structure_only = only_to_describe;
  // A project gives the size itself, unless the request does.
  const bool is_resized =
      !request.model.bytes &&
      (is_prototxt(request.model.path) ||
       (job.project() != nullptr && job.project()->has_model() && !request.shapes.empty()));
  job.model() =
      is_resized ? load_caffe_for_data(job, options) : read_source(request.model, options);
  take_outputs(job.model(), request);
  job.review_model();
}

void simplify_model(Job& job) {
  Model& model = job.model();
  const std::string& path = job.request().model.path;
  if (!model.is_built) {
    model.graph = within(path.empty() ? "the model" : path, [&] { return simplify(model.graph); });
  }
}

void open_model(Job& job) {
  read_model(job);
  simplify_model(job);
  require_supported(job.model().graph);
}

std::unique_ptr<SourceFile> open_source_file(Job& job, std::string_view extension) {
  const ModelSource& source = job.request().model;
  if (source.bytes || job.model().is_built) {
    return nullptr;
  }
  return open_source(source.path, extension, job.model().graph,
                     load_options(job.request(), source));
}

std::optional<Graph> open_reference(Job& job) {
  const Request& request = job.request();
  if (!request.reference) {
    return std::nullopt;
  }
  const ModelSource& source = *request.reference;
  const auto fitted = [&](Graph reference) {
    std::vector<std::string> notes;
    reference = fit_reference(std::move(reference), job.model().graph, notes);
    job.note(notes);
    return reference;
  };
  if (source.module) {
    return fitted(graph_of_module(source.module, job.model().graph));
  }
  return within("<<reference>>", [&] {
    Model reference = read_source(source, load_options(request, source));
    take_outputs(reference, request);
    if (job.model().is_built && job.model().source_hash && !reference.is_built) {
      record_source(reference);
      if (job.model().source_hash != reference.source_hash) {
        job.note(
            fmt::format("the engine was built from another file than {}, or from other weights, so "
                        "they may differ by more than precision",
                        source.bytes ? "the reference" : source.path));
      }
    }
    return fitted(reference.is_built ? std::move(reference.graph) : simplify(reference.graph));
  });
}

void record_source(Model& model) {
  if (model.is_built || model.files.empty()) {
    return;
  }
  std::vector<uint64_t> hashes(model.files.size());
  std::transform(model.files.begin(), model.files.end(), hashes.begin(), hash_of_file);
  model.source_hash = hashes.size() == 1 ? hashes[0] : hash_of(std::as_bytes(std::span(hashes)));
}

}  // namespace plumb::jobs
