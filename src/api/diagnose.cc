#include <plumb/v1/diagnose.h>

#include "api/boundary.h"
#include "api/checking.h"
#include "api/integers.h"
#include "api/public_report.h"
#include "api/workflow.h"
#include "kernels/thread_pool.h"
#include "precision/quantized.h"
#include "report/fix_report.h"
#include "report/integer_report.h"

namespace plumb {
namespace api {
namespace {

/// What `check`, `build` and `fix` have in common.
class Job {
 public:
  Job(const std::string& command, const v1::Source& source, const v1::Data& data,
      const v1::BuildOptions& building, const v1::CheckOptions& checking)
      : memory_(memory_limit_of(building)),
        building_(source, building),
        options_{.precision = building_.scheme ? PrecisionRequest() : request_of(building),
                 .min_sqnr_db = checking.min_sqnr_db,
                 .layers = checking.layers},
        pool_(thread_count(checking.threads)),
        model_(open_model(source, building)),
        samples_(samples_of(model_.graph, model_.pictures, building_.judged(data))),
        workspace_(model_.graph, *samples_, pool_, checking.progress),
        calibrator_(building_.calibrator(model_, data, pool_, checking.progress)),
        json_(start_report(command)) {
    require_pass_mark(options_.min_sqnr_db, "min_sqnr_db");
    if (checking.reference) {
      options_.reference = open_reference(*checking.reference, building, model_);
    }
  }

  v1::Report check() { return report(checked().result()); }

  v1::Result build(bool force) {
    require_real_data("an engine can be checked");
    const Checked made = checked();
    v1::Result outcome{report(made.result())};
    if (force || !made.result().fails()) {
      outcome.engine = made.quantized ? engine_of(made.quantized->plan)
                                      : engine_of(with_precision(model_.graph, options_.precision));
    }
    return outcome;
  }

  v1::Result fix(const RepairOptions& repairs) {
    require_real_data("a repair can be verified");
    return calibrator_ ? fix_integers(repairs) : fix_floats(repairs);
  }

 private:
  Quantized calibrate() { return calibrator_->quantize(model_, json_, samples_.get()); }

  Checked checked() {
    Checked made =
        check_model(model_.graph, calibrator_ ? std::optional(calibrate()) : std::nullopt,
                    workspace_, options_);
    report_check(out_, json_, made, *samples_);
    return made;
  }

  v1::Result fix_integers(const RepairOptions& repairs) {
    if (!repairs.allows_edits || repairs.headroom != v1::RepairOptions().headroom ||
        options_.reference) {
      fail(ErrorKind::Usage,
           "allow_edits, headroom and a reference are for float16 and bfloat16; leave them out "
           "of a repair at an integer precision");
    }
    const Quantized quantized = calibrate();
    const IntegerFix result =
        fix_planned(model_.graph, quantized.plan, calibrator_->workspace(), workspace_,
                    {.min_sqnr_db = options_.min_sqnr_db, .allows_float = repairs.allows_float32});
    print_fix(out_, result, "");
    print_tuning(out_, quantized.steps);
    add_to_json(json_, result, *samples_);
    if (result.plan) {
      advise_on_loading(model_, *result.plan, "", out_, json_);
    }
    v1::Result outcome{
        report({outcome_of(!result.plan, {}),
                (result.plan ? result.after : result.before).sqnr_db(), result.findings})};
    if (result.plan) {
      outcome.engine = engine_of(*result.plan);
    }
    return outcome;
  }

  v1::Result fix_floats(RepairOptions repairs) {
    repairs.allows_float32 = repairs.allows_float32 && building_.profile != Profile::OpenVino;
    if (!repairs.allows_float32 && !repairs.allows_edits) {
      fail(ErrorKind::Usage, "without float32 nodes or edits, no repair is left; allow one");
    }
    if (stays_quantized(model_.graph, options_.precision)) {
      fail(ErrorKind::Usage,
           "the model is already quantized; give fix its float original, and an integer precision");
    }
    if (options_.precision.changes_nothing() && coarsest_type(model_.graph) == DType::Float32) {
      fail(ErrorKind::Usage, "the model is float32; give the precision to repair it for");
    }
    convert_opset_for(model_, options_.precision);
    const FixResult result = plumb::fix(model_.graph, workspace_, options_, repairs);
    print_fix(out_, result, "");
    add_to_json(json_, result, *samples_);
    if (building_.profile == Profile::Plumb && !result.float32_nodes.empty()) {
      model_.notes.push_back(note_on_pins("name it as the runtime"));
    }
    v1::Result outcome{
        report({result.outcome(), (result.graph ? result.after : result.before).sqnr_db(),
                result.findings, result.notes, result.doubts})};
    if (result.graph) {
      outcome.engine = engine_of(*result.graph);
    }
    return outcome;
  }

  void require_real_data(std::string_view purpose) const {
    if (samples_->is_random() && !model_.graph.inputs().empty()) {
      fail(ErrorKind::Usage, "{} only on real data; give some", purpose);
    }
  }

  v1::Engine engine_of(Graph typed) const {
    Model model = model_;
    model.graph = building_.in_runtime_form(std::move(typed));
    return v1::Engine(std::make_shared<const v1::Engine::State>(std::move(model)));
  }

  v1::Engine engine_of(const IntegerPlan& plan) const {
    Model model = model_;
    adopt(model, plan);
    return v1::Engine(std::make_shared<const v1::Engine::State>(std::move(model)));
  }

  v1::Report report(const CheckResult& result) {
    return report(
        {result.outcome(), result.verdict.sqnr_db(), result.findings, result.notes, result.doubts});
  }

  v1::Report report(JobOutcome outcome) {
    for (const std::vector<std::string>& more : {model_.notes, samples_->notes()}) {
      outcome.notes.insert(outcome.notes.end(), more.begin(), more.end());
    }
    if (!outcome.notes.empty()) {
      out_.line();
    }
    return public_report(outcome, transcript_, json_);
  }

  MemoryScope memory_;
  Building building_;
  CheckOptions options_;
  ThreadPool pool_;
  Model model_;
  std::unique_ptr<Samples> samples_;
  Workspace workspace_;
  std::unique_ptr<Calibrator> calibrator_;  ///< Null at a float precision.
  Json json_;
  Transcript transcript_;
  Terminal out_ = transcript_.terminal();
};

}  // namespace
}  // namespace api

v1::Report v1::check(const Source& model, const Data& data, const BuildOptions& options,
                     const CheckOptions& checking) {
  return api::in_public(
      [&]() -> Report { return api::Job("check", model, data, options, checking).check(); });
}

v1::Result v1::build(const Source& model, const Data& data, const BuildOptions& options,
                     const CheckOptions& checking) {
  return api::in_public(
      [&] { return api::Job("build", model, data, options, checking).build(checking.force); });
}

v1::Result v1::fix(const Source& model, const Data& data, const BuildOptions& options,
                   const CheckOptions& checking, const RepairOptions& repairs) {
  return api::in_public([&] {
    require_headroom(repairs.headroom, "headroom");
    return api::Job("fix", model, data, options, checking)
        .fix({.allows_float32 = repairs.allow_float32,
              .allows_edits = repairs.allow_edits,
              .headroom = repairs.headroom});
  });
}

}  // namespace plumb
