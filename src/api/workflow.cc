#include "api/workflow.h"

#include <cmath>

#include "data/paths.h"
#include "formats/engine_file/engine_file.h"
#include "formats/onnx/save_onnx.h"
#include "passes/raise_opset.h"
#include "passes/simplify.h"
#include "precision/lower.h"
#include "precision/quantized.h"
#include "support/error.h"
#include "support/files.h"

namespace plumb {
namespace {

/// Beyond what float32 can tell from exact.
constexpr double kHighestMarkDb = 180;
constexpr double kMostHeadroom = 256;

}  // namespace

const char* release() {
  return PLUMB_VERSION;
}

Json start_report(const std::string& command) {
  return Json::object(
      {{"schema_version", kJsonSchemaVersion}, {"plumb_version", release()}, {"command", command}});
}

void simplify_once(Model& model) {
  if (!model.is_built) {
    model.graph = simplify(model.graph);
  }
}

Graph with_precision(Graph graph, const PrecisionRequest& request) {
  if (request.changes_nothing()) {
    return graph;
  }
  return lower(graph, make_plan(graph, request));
}

void convert_opset(Model& model, int opset) {
  if (opset != model.graph.opset()) {
    model.graph = raise_opset(model.graph, opset);
  }
}

void convert_opset_for(Model& model, const PrecisionRequest& request) {
  const int original = model.graph.opset();
  convert_opset(model, required_opset(with_precision(model.graph, request)));
  if (model.graph.opset() != original) {
    model.notes.push_back(
        fmt::format("the opset was raised from {} to {}, the first in which ONNX can express it",
                    original, model.graph.opset()));
  }
}

FileKind kind_to_write(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension != ".onnx" && extension != ".plumb") {
    fail(ErrorKind::Usage,
         "cannot tell what to write to '{}'; end the name with .onnx for a model, or .plumb for an "
         "engine",
         path);
  }
  return extension == ".onnx" ? FileKind::Onnx : FileKind::Engine;
}

std::vector<std::string> save_model(Model model, const std::string& path, FileGuard& guard) {
  if (kind_to_write(path) == FileKind::Engine) {
    save_engine_file(model, path);
    return {};
  }
  model.graph = raise_opset(model.graph, model.graph.opset());
  return save_onnx(model, path, {.guard = &guard});
}

std::string format_name_of(const Graph& graph) {
  return quantized_format_of(graph).value_or(std::string(name_of(coarsest_type(graph))));
}

std::string precision_name_of(const Graph& graph) {
  return quantized_format_of(graph).value_or(std::string(flag_name_of(coarsest_type(graph))));
}

void record_source(Model& model) {
  if (model.is_built || model.files.empty()) {
    return;
  }
  std::vector<uint64_t> hashes(model.files.size());
  std::transform(model.files.begin(), model.files.end(), hashes.begin(), hash_of_file);
  model.source_hash = hashes.size() == 1 ? hashes[0] : hash_of(std::as_bytes(std::span(hashes)));
}

void note_other_source(Model& engine, const Model& reference, std::string_view name) {
  if (engine.is_built && engine.source_hash && !reference.is_built &&
      engine.source_hash != reference.source_hash) {
    engine.notes.push_back(fmt::format(
        "the engine was built from another file than {}, or from other weights, so they may differ "
        "by more than precision",
        name));
  }
}

void say_unchecked(Terminal& out, Json& report, std::string_view advice) {
  out.paragraph({styled("UNCHECKED", Style::Warning),
                 fmt::format("  There is no data, so nothing was checked. {}", advice)});
  report["checked"] = false;
}

std::string note_on_pins(std::string_view how) {
  return fmt::format(
      "this repair needs a runtime that obeys the nodes' types, and OpenVINO does not; for that, "
      "{}",
      how);
}

void require_pass_mark(std::optional<double> db, std::string_view option) {
  if (db && !(std::abs(*db) <= kHighestMarkDb)) {
    fail(ErrorKind::Usage, "{0}: expected a number from -{1} to {1}, found {2}", option,
         kHighestMarkDb, *db);
  }
}

void require_headroom(double factor, std::string_view option) {
  if (!(factor >= 1 && factor <= kMostHeadroom)) {
    fail(ErrorKind::Usage, "{}: expected a number from 1 to {}, found {}", option, kMostHeadroom,
         factor);
  }
}

}  // namespace plumb
