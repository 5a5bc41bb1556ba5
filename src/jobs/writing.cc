#include "jobs/writing.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "data/paths.h"
#include "formats/engine_file/engine_file.h"
#include "formats/onnx/save_onnx.h"
#include "jobs/calibrator.h"
#include "jobs/loading.h"
#include "passes/raise_opset.h"
#include "passes/tie_embeddings.h"
#include "precision/quantized.h"
#include "quantize/lower.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb::jobs {
namespace {

void convert_opset(Model& model, int opset) {
  if (opset != model.graph.opset()) {
    model.graph = raise_opset(model.graph, opset);
  }
}

void note_raised_opset(Model& model, int original) {
  if (model.graph.opset() != original) {
    model.notes.push_back(
        fmt::format("the opset was raised from {} to {}, the first in which ONNX can express it",
                    original, model.graph.opset()));
  }
}

/// The quantizer has already raised the opset that the model was read with, and 16 bits need more.
void choose_integer_opset(Model& model, const IntegerPlan& plan, std::optional<int> asked) {
  const int needed = required_opset(model.graph);
  if (asked && *asked < needed) {
    fail(ErrorKind::Usage, "in {}, the model needs opset {} or later; found {}",
         plan.scheme.format().name(), needed, *asked);
  }
  convert_opset(model, asked.value_or(needed));
}

/// For a symbolic link, the target's extension counts, since the target would be overwritten.
bool may_hold_page(const std::string& path) {
  std::error_code ignored;
  const std::string extension = extension_of(std::filesystem::canonical(path, ignored).string());
  if (extension == ".html" || extension == ".htm") {
    return true;
  }
  constexpr std::string_view kStart = "<!doctype html";
  const MappedFile existing(path);
  return existing.text().empty() || lowercase(existing.text().substr(0, kStart.size())) == kStart;
}

}  // namespace

FileKind kind_to_write(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension == ".xml" || extension == ".tflite") {
    return FileKind::Source;
  }
  if (extension != ".onnx" && extension != ".plumb") {
    fail(ErrorKind::Usage,
         "cannot tell what to write to '{}'; end the name with .onnx for a model, or .plumb for an "
         "engine",
         path);
  }
  return extension == ".onnx" ? FileKind::Onnx : FileKind::Engine;
}

void require_room_for(const std::string& path) {
  make_folder(folder_of(path));
  // Do not test-write a pipe, since its reader would take the empty write for the whole file.
  if (!path_exists(path) || is_folder(path) || is_file(path)) {
    const AtomicFile trial(path);
  }
}

void prepare_page_file(Request& request, const std::string& path) {
  require_room_for(path);
  if (is_file(path) && !may_hold_page(path)) {
    fail(ErrorKind::Usage,
         "<<html>> would overwrite {}, which is not a web page; name a file for it, as in "
         "<<html report.html>>",
         path);
  }
  request.guard->will_write(path, "<<html>>");
  request.draws_charts = true;
}

void require_writable(const Job& job, std::initializer_list<FileKind> kinds) {
  const OutputRequest& output = job.request().output;
  if (!output.path.empty()) {
    const FileKind kind = within("<<o>>", [&] { return kind_to_write(output.path); });
    if (kind == FileKind::Source && std::count(kinds.begin(), kinds.end(), kind) == 0) {
      fail(ErrorKind::Usage,
           "<<o>> names '{}', but only <<plumb fix>>, without <<on>>, writes that format, and only "
           "for a model that is in it; end the name with .onnx",
           output.path);
    }
    if (std::find(kinds.begin(), kinds.end(), kind) == kinds.end()) {
      fail(ErrorKind::Usage, "<<o>> names '{}', but this job cannot write that; <<plumb {}>> does",
           output.path, kind == FileKind::Engine ? "build" : "convert");
    }
    if (kind == FileKind::Engine && !job.request().target.empty()) {
      fail(ErrorKind::Usage,
           "only plumb runs an engine file; with <<for>>, end the name with .onnx");
    }
    require_room_for(output.path);
  }
  if (!output.calibration_cache.empty()) {
    require_room_for(output.calibration_cache);
  }
}

void choose_opset(Job& job) {
  const Request& request = job.request();
  if (request.precision.is_quantized()) {
    return;
  }
  if (request.output.opset) {
    convert_opset(job.model(), *request.output.opset);
  } else {
    raise_opset_for(job.model(), request.precision);
  }
}

void raise_opset_for(Model& model, const PrecisionRequest& precision) {
  const int original = model.graph.opset();
  convert_opset(model, required_opset(with_precision(model.graph, precision)));
  note_raised_opset(model, original);
}

void save_model(Model& model, const std::string& path, FileGuard& guard) {
  if (kind_to_write(path) == FileKind::Source) {
    fail(ErrorKind::Usage, "an engine cannot be saved as '{}'; end the name with .onnx or .plumb",
         path);
  }
  if (kind_to_write(path) == FileKind::Engine) {
    save_engine_file(model, path);
    return;
  }
  Model spelled = model;
  spelled.graph = raise_opset(model.graph, model.graph.opset());
  const std::vector<std::string> notes = save_onnx(spelled, path, {.guard = &guard});
  model.notes.insert(model.notes.end(), notes.begin(), notes.end());
}

void record_origin(Job& job, Model& model) {
  record_source(model);
  model.pictures = job.images(model.pictures);
}

void deliver(Job& job, Graph typed, const IntegerPlan* plan) {
  const OutputRequest& output = job.request().output;
  const bool is_onnx = !output.path.empty() && kind_to_write(output.path) == FileKind::Onnx;
  Model model = job.model();
  const int original = std::exchange(model.graph, tie_embeddings(std::move(typed))).opset();
  if (plan != nullptr) {
    choose_integer_opset(model, *plan, output.opset);
    note_raised_opset(model, is_onnx && !output.opset ? original : model.graph.opset());
  }
  // An integer model's export form is only for ONNX files. In an engine it would only cost memory.
  if (plan == nullptr || is_onnx) {
    model.graph = job.target().export_form(std::move(model.graph));
  }
  if (!is_onnx) {
    record_origin(job, model);
  }
  if (!output.path.empty()) {
    save_model(model, output.path, *job.request().guard);
  }
  if (plan != nullptr && !output.calibration_cache.empty()) {
    write_file(output.calibration_cache, job.target().calibration_cache(*plan));
  }
  Report& report = job.report();
  report.product = {output.path,
                    plan != nullptr ? plan->scheme.format() : narrowest_format(model.graph),
                    model.graph.nodes().size(), model.graph.opset()};
  report.advice = job.target().advise(
      {model.graph, plan, output.path, job.request().model.path, output.calibration_cache});
  job.model().notes = model.notes;
  if (output.path.empty()) {
    report.engine = std::move(model);
    report.engine_target = plan != nullptr ? &job.target() : nullptr;
  }
}

void deliver_if_sound(Job& job, const ModelUnderTest& model) {
  job.report().is_withheld = job.report().outcome() == Outcome::Fail && !job.request().output.force;
  if (job.report().is_withheld) {
    return;
  }
  // A float model whose types do not change is written as it is, with nothing lowered again.
  const PrecisionRequest& precision = job.request().precision;
  deliver(
      job,
      precision.changes_nothing() ? with_precision(job.model().graph, precision) : model.graph(),
      model.integer_plan());
}

void deliver_unchecked(Job& job) {
  if (job.request().precision.is_quantized()) {
    const IntegerPlan plan = load_plan(job);
    deliver(job, lower(plan), &plan);
  } else {
    deliver(job, with_precision(job.model().graph, job.request().precision));
  }
}

void admit_no_check(Job& job) {
  const Request& request = job.request();
  if (request.precision.is_quantized() && request.load_calibration.empty()) {
    fail(ErrorKind::Usage,
         "integer ranges are learned from real data; name some with <<calibrate PATH>>");
  }
  if (request.reference || (request.min_sqnr_db && request.edits.replacements.empty())) {
    fail(ErrorKind::Usage, "<<{}>> is for a check, which needs data; add <<input PATH>>",
         request.reference ? "reference" : "min-sqnr");
  }
  if (!request.judging.kinds.empty() || request.judging.min_agreement) {
    fail(ErrorKind::Usage, "<<{}>> is for a check, which needs data; add <<input PATH>>",
         request.judging.min_agreement ? "min-agreement" : "judge");
  }
  if (request.judging.max_divergence) {
    fail(ErrorKind::Usage,
         "<<max-divergence>> is for a check, which needs data; add <<input PATH>>");
  }
  job.report().is_unchecked = true;
}

}  // namespace plumb::jobs
