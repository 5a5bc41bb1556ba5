#include <plumb/v1/convert.h>

#include <cmath>

#include "api/boundary.h"
#include "api/checking.h"
#include "api/integers.h"
#include "api/public_report.h"
#include "api/workflow.h"
#include "kernels/thread_pool.h"
#include "report/findings.h"
#include "report/surgery_report.h"
#include "support/text.h"
#include "surgery/surgery.h"

namespace plumb {
namespace api {
namespace {

Surgery surgery_of(const v1::ConvertOptions& edits, const v1::BuildOptions& options) {
  Surgery surgery{.added_outputs = edits.added_outputs,
                  .new_inputs = edits.inputs,
                  .fold = edits.fold,
                  .force = edits.force};
  for (const auto& [name, shape] : edits.shapes) {
    surgery.shapes.push_back(fmt::format("{}={}", name, to_string(shape)));
  }
  for (const std::string& rule : edits.replacements) {
    surgery.replace.replacements.push_back(parse_replacement(rule));
  }
  require_pass_mark(edits.min_sqnr_db, "min_sqnr_db");
  surgery.replace.min_sqnr_db = edits.min_sqnr_db.value_or(surgery.replace.min_sqnr_db);
  surgery.replace.make = std::bind_front(&PluginSet::make, plugins_of(options));
  return surgery;
}

class Conversion {
 public:
  Conversion(const v1::Source& source, const std::string& path, const v1::ConvertOptions& edits,
             const v1::BuildOptions& options)
      : path_(path),
        edits_(edits),
        building_(source, options),
        surgery_(surgery_of(edits, options)),
        checking_{.precision = building_.scheme ? PrecisionRequest() : request_of(options),
                  .min_sqnr_db = edits.min_sqnr_db},
        pool_(thread_count(edits.threads)) {
    require_sound_request();
    model_ = read_model(source, options, edits);
    if (edits.reference) {
      checking_.reference = open_reference(*edits.reference, options, model_);
    }
    guard_.will_read(model_.files);
    guard_.will_write(path, "convert");
  }

  v1::Report run() && {
    if (!has_data() && (is_lowered() || edits_.replacements.empty())) {
      admit_no_check();
    }
    edit();
    if (may_write()) {
      lower_check_and_write();
    }
    if (outcome_.verdict != Outcome::Pass) {
      add_outcome(json_, outcome_.verdict, outcome_.doubts);
    }
    outcome_.notes.insert(outcome_.notes.end(), model_.notes.begin(), model_.notes.end());
    return public_report(outcome_, transcript_, std::move(json_));
  }

 private:
  bool is_lowered() const { return building_.scheme || !checking_.precision.changes_nothing(); }
  bool may_write() const { return outcome_.verdict != Outcome::Fail || edits_.force; }
  bool has_data() const {
    return is_given(is_lowered() ? building_.judged(edits_.data) : edits_.data);
  }

  void require_sound_request() const {
    if (kind_to_write(path_) != FileKind::Onnx) {
      fail(ErrorKind::Usage, "convert writes ONNX, and not '{}'; build makes an engine", path_);
    }
    if (building_.scheme && !has_data()) {
      fail(ErrorKind::Usage, "integer ranges are learned from real data; give some");
    }
    if (!has_data() && (edits_.reference || (edits_.min_sqnr_db && edits_.replacements.empty()))) {
      fail(ErrorKind::Usage, "a reference and a pass mark are for a check, which needs data");
    }
  }

  void admit_no_check() {
    constexpr const char* kAdvice = "Give real samples as the data.";
    say_unchecked(out_, json_, kAdvice);
    if (is_lowered()) {
      take({}, {{Doubt::Kind::NotCompared, "The precision was not checked.", kAdvice}});
    }
  }

  void take(const std::vector<Finding>& findings, const std::vector<Doubt>& doubts,
            bool fails = false) {
    outcome_.findings.insert(outcome_.findings.end(), findings.begin(), findings.end());
    outcome_.doubts.insert(outcome_.doubts.end(), doubts.begin(), doubts.end());
    outcome_.verdict = outcome_of(fails || !outcome_.findings.empty(), outcome_.doubts);
  }

  void edit() {
    const auto open = [&](const Graph& graph) {
      return samples_of(graph, model_.pictures, edits_.data, &guard_);
    };
    ReplaceResult edited = operate(model_.graph, surgery_, open, pool_, edits_.progress);
    print_surgery(out_, edited);
    add_to_json(json_, edited);
    take(edited.findings, edited.doubts);
    for (const ReplacedBlock& block : edited.blocks) {
      if (block.sqnr_db) {
        outcome_.sqnr_db = std::min(outcome_.sqnr_db.value_or(kExactDb), *block.sqnr_db);
      }
    }
    model_.graph = std::move(edited.graph);
    model_.notes.insert(model_.notes.end(), edited.notes.begin(), edited.notes.end());
  }

  void lower_check_and_write() {
    if (is_lowered()) {
      simplify_once(model_);
    }
    if (!building_.scheme && edits_.opset) {
      convert_opset(model_, *edits_.opset);
    } else if (!building_.scheme) {
      convert_opset_for(model_, checking_.precision);
    }
    const bool checks =
        has_data() && (is_lowered() || edits_.reference || edits_.replacements.empty());
    const std::optional<Quantized> quantized = checks ? check() : std::nullopt;
    if (!may_write()) {
      return;
    }
    if (quantized) {
      adopt_for_export(model_, quantized->plan, edits_.opset);
    } else {
      model_.graph =
          building_.in_runtime_form(with_precision(std::move(model_.graph), checking_.precision));
    }
    write(quantized);
  }

  /// At an integer precision, returns the plan that was checked.
  std::optional<Quantized> check() {
    within("the model can be written only without data, since it cannot be checked",
           [&] { require_supported(model_.graph); });
    const auto samples =
        samples_of(model_.graph, model_.pictures, building_.judged(edits_.data), &guard_);
    std::optional<Quantized> quantized;
    if (const auto calibrator =
            building_.calibrator(model_, edits_.data, pool_, edits_.progress, &guard_)) {
      quantized = calibrator->quantize(model_, json_, samples.get());
    }
    Workspace workspace(model_.graph, *samples, pool_, edits_.progress);
    Checked checked = check_model(model_.graph, std::move(quantized), workspace, checking_);
    report_check(out_, json_, checked, *samples);
    take(checked.result().findings, checked.result().doubts, checked.result().fails());
    outcome_.sqnr_db = checked.result().verdict.sqnr_db();
    outcome_.notes = checked.result().notes;
    return std::move(checked.quantized);
  }

  void write(const std::optional<Quantized>& quantized) {
    for (std::string& note : save_model(model_, path_, guard_)) {
      model_.notes.push_back(std::move(note));
    }
    const std::string format =
        quantized ? quantized->plan.scheme.name() : format_name_of(model_.graph);
    out_.paragraph(fmt::format("Wrote {}: {} in {}, at opset {}.", path_,
                               counted(std::ssize(model_.graph.nodes()), "node"), format,
                               model_.graph.opset()));
    json_["file"] = path_;
    json_["opset"] = model_.graph.opset();
    json_["precision"] = quantized ? format : precision_name_of(model_.graph);
    if (quantized) {
      advise_on_loading(model_, quantized->plan, path_, out_, json_);
    }
  }

  const std::string& path_;
  const v1::ConvertOptions& edits_;
  Building building_;
  Surgery surgery_;
  CheckOptions checking_;
  ThreadPool pool_;
  FileGuard guard_;
  Model model_;
  JobOutcome outcome_{Outcome::Pass};
  Json json_ = start_report("convert");
  Transcript transcript_;
  Terminal out_ = transcript_.terminal();
};

}  // namespace
}  // namespace api

v1::Report v1::convert(const Source& model, const std::string& path, const ConvertOptions& edits,
                       const BuildOptions& options) {
  return api::in_public([&] {
    const MemoryScope memory(api::memory_limit_of(options));
    return api::Conversion(model, path, edits, options).run();
  });
}

}  // namespace plumb
