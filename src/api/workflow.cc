#include "api/workflow.h"

#include <cmath>

#include "data/paths.h"
#include "diagnose/check.h"
#include "formats/engine_file/engine_file.h"
#include "formats/onnx/save_onnx.h"
#include "passes/raise_opset.h"
#include "passes/simplify.h"
#include "support/error.h"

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

void respell(Model& model, int opset) {
  if (opset != model.graph.opset()) {
    model.graph = raise_opset(model.graph, opset);
  }
}

void respell_for(Model& model, const PrecisionRequest& request) {
  const int original = model.graph.opset();
  respell(model, required_opset(with_precision(model.graph, request)));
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

std::vector<std::string> save_model(Model model, const std::string& path) {
  if (kind_to_write(path) == FileKind::Engine) {
    save_engine_file(model, path);
    return {};
  }
  model.graph = raise_opset(model.graph, model.graph.opset());
  return save_onnx(model, path);
}

void record_source(Model& model, std::span<const std::byte> file) {
  if (!model.is_built) {
    model.source_hash = hash_of(file);
  }
}

void note_other_source(Model& engine, std::span<const std::byte> reference, std::string_view name) {
  if (engine.is_built && engine.source_hash && !is_engine_file(reference) &&
      *engine.source_hash != hash_of(reference)) {
    engine.notes.push_back(fmt::format(
        "the engine was built from another file than {}, so they may differ by more than precision",
        name));
  }
}

bool forbids_building(const CheckResult& result) {
  for (const Measurement& measurement : result.verdict.measurements) {
    for (const Reading& reading : measurement.readings) {
      if (reading.flaw != Flaw::None && reading.flaw != Flaw::OtherShape) {
        return true;
      }
    }
  }
  return false;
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
