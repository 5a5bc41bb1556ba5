#include <plumb/v1/convert.h>

#include <cmath>

#include "api/boundary.h"
#include "api/integers.h"
#include "api/public_report.h"
#include "api/workflow.h"
#include "data/paths.h"
#include "formats/tidl/load_network.h"
#include "kernels/thread_pool.h"
#include "report/integer_report.h"
#include "report/surgery_report.h"
#include "support/text.h"
#include "surgery/surgery.h"

namespace plumb {
namespace api {
namespace {

constexpr const char* kUnchecked = "the precision was neither checked nor repaired";

void require_destination(const v1::Source& source, const std::string& path) {
  if (kind_to_write(path) != FileKind::Onnx) {
    fail(ErrorKind::Usage, "convert writes ONNX, and not '{}'; build makes an engine", path);
  }
  std::vector<std::string> sources = tidl::with_named_files(source.path());
  sources.push_back(source.weights());
  if (FileSet(sources).contains(path)) {
    fail(ErrorKind::Usage, "it would overwrite {}, which is being read; choose another name", path);
  }
}

Surgery surgery_of(const v1::ConvertOptions& edits, const v1::BuildOptions& options,
                   bool quantizes) {
  Surgery surgery{
      .added_outputs = edits.added_outputs, .new_inputs = edits.inputs, .fold = edits.fold};
  for (const auto& [name, shape] : edits.shapes) {
    surgery.shapes.push_back(fmt::format("{}={}", name, to_string(shape)));
  }
  for (const std::string& rule : edits.replacements) {
    surgery.replace.replacements.push_back(parse_replacement(rule));
  }
  const bool is_data_idle = is_given(edits.data) && !quantizes;
  if (edits.replacements.empty() && (edits.min_sqnr_db || is_data_idle)) {
    fail(ErrorKind::Usage,
         "convert uses data and a pass mark only to check replacements; fix gives a precision that "
         "is checked on data");
  }
  require_pass_mark(edits.min_sqnr_db, "min_sqnr_db");
  surgery.replace.min_sqnr_db = edits.min_sqnr_db.value_or(surgery.replace.min_sqnr_db);
  surgery.replace.make = std::bind_front(&PluginSet::make, plugins_of(options));
  return surgery;
}

/// Adds to the model's notes.
void lower_to_floats(Model& model, const PrecisionRequest& request, std::optional<int> opset) {
  if (!request.changes_nothing()) {
    simplify_once(model);
    model.notes.emplace_back(kUnchecked);
  }
  if (opset) {
    respell(model, *opset);
  } else {
    respell_for(model, request);
  }
  model.graph = with_precision(std::move(model.graph), request);
}

/// Likewise.
Quantized lower_to_integers(Model& model, const Scheme& scheme, const v1::Data& data,
                            const v1::ConvertOptions& edits, ThreadPool& pool, Json& json) {
  if (!is_given(data)) {
    fail(ErrorKind::Usage, "integer ranges are learned from real data; give some");
  }
  simplify_once(model);
  const auto samples = samples_of(model.graph, model.pictures, data);
  Laboratory calibration(model.graph, *samples, pool, edits.progress);
  Quantized quantized = quantize_and_note(model, scheme, calibration, json);
  adopt_for_export(model, quantized.plan, edits.opset);
  model.notes.emplace_back(kUnchecked);
  return quantized;
}

v1::Report report_on(const ReplaceResult& edited, Model& model,
                     const std::optional<Quantized>& quantized, const std::string& path,
                     Json json) {
  const bool passed = edited.findings.empty();
  double worst_db = std::nan("");
  for (const ReplacedBlock& block : edited.blocks) {
    worst_db = std::fmin(worst_db, block.sqnr_db.value_or(worst_db));
  }
  const Transcript transcript;
  Terminal out = transcript.terminal();
  if (passed) {
    const std::string format = quantized ? quantized->plan.scheme.name()
                                         : std::string(name_of(coarsest_type(model.graph)));
    out.paragraph(fmt::format("Wrote {}: {} in {}, at opset {}.", path,
                              counted(std::ssize(model.graph.nodes()), "node"), format,
                              model.graph.opset()));
    json["file"] = path;
    json["opset"] = model.graph.opset();
    json["precision"] = quantized ? format : std::string(flag_name_of(coarsest_type(model.graph)));
  }
  if (quantized) {
    print_tuning(out, quantized->steps);
    advise_on_loading(model, quantized->plan, path, out, json);
  }
  print_surgery(out, edited);
  add_to_json(json, edited);
  return public_report({passed, worst_db, edited.findings, model.notes}, transcript,
                       std::move(json));
}

}  // namespace
}  // namespace api

v1::Report v1::convert(const Source& model, const std::string& path, const ConvertOptions& edits,
                       const BuildOptions& options) {
  return api::in_public([&] {
    api::require_destination(model, path);
    const api::Building building(model, options);
    const std::optional<Scheme>& scheme = building.scheme;
    const PrecisionRequest request = scheme ? PrecisionRequest() : api::request_of(options);
    const Surgery surgery = api::surgery_of(edits, options, scheme.has_value());
    Json json = start_report("convert");
    Model read = api::read_model(model, options, edits);
    ThreadPool pool(api::thread_count(edits.threads));
    const auto open = [&](const Graph& graph) {
      return api::samples_of(graph, read.pictures, edits.data);
    };
    ReplaceResult edited = operate(read.graph, surgery, open, pool, edits.progress);
    read.notes.insert(read.notes.end(), edited.notes.begin(), edited.notes.end());
    std::optional<Quantized> quantized;
    if (edited.findings.empty()) {
      read.graph = std::move(edited.graph);
      if (scheme) {
        const Data& data = api::is_given(building.calibration) ? building.calibration : edits.data;
        quantized = api::lower_to_integers(read, *scheme, data, edits, pool, json);
      } else {
        api::lower_to_floats(read, request, edits.opset);
      }
      for (std::string& note : save_model(read, path)) {
        read.notes.push_back(std::move(note));
      }
    }
    return api::report_on(edited, read, quantized, path, std::move(json));
  });
}

}  // namespace plumb
