#include <plumb/v1/diagnose.h>

#include "api/boundary.h"
#include "api/integers.h"
#include "api/public_report.h"
#include "api/workflow.h"
#include "kernels/thread_pool.h"
#include "report/check_report.h"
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
      : building_(source, building),
        options_{.precision = building_.scheme ? PrecisionRequest() : request_of(building),
                 .min_sqnr_db = checking.min_sqnr_db,
                 .layers = checking.layers},
        pool_(thread_count(checking.threads)),
        model_(open_model(source, building)),
        samples_(samples_of(model_.graph, model_.pictures,
                            is_given(data) ? data : building_.calibration)),
        laboratory_(model_.graph, *samples_, pool_, checking.progress),
        json_(start_report(command)) {
    require_pass_mark(options_.min_sqnr_db, "min_sqnr_db");
    if (building_.scheme && is_given(data) && is_given(building_.calibration)) {
      calibration_samples_ = within("the calibration data", [&] {
        return samples_of(model_.graph, model_.pictures, building_.calibration);
      });
    }
    if (building_.scheme) {
      calibration_ = std::make_unique<Laboratory>(
          model_.graph, calibration_samples_ ? *calibration_samples_ : *samples_, pool_,
          checking.progress);
    }
    if (checking.reference) {
      options_.reference = within("the reference", [&] {
        return open_model(*checking.reference, {.outputs = building.outputs,
                                                .plugins = building.plugins,
                                                .limits = building.limits})
            .graph;
      });
      with_bytes(*checking.reference, [&](std::span<const std::byte> bytes) {
        note_other_source(model_, bytes, "the reference");
      });
    }
  }

  v1::Result check(bool builds) {
    if (builds) {
      require_real_data("an engine can be checked");
    }
    if (building_.scheme) {
      return check_quantizing(*building_.scheme, builds);
    }
    const CheckResult result = check_as_typed();
    v1::Result outcome{report(result)};
    if (builds && !forbids_building(result)) {
      outcome.engine = engine_of(with_precision(model_.graph, options_.precision));
    }
    return outcome;
  }

  v1::Result fix(const RepairOptions& repairs) {
    require_real_data("a repair can be verified");
    return building_.scheme ? fix_integers(*building_.scheme, repairs) : fix_floats(repairs);
  }

 private:
  bool arrives_quantized() const {
    return options_.precision.changes_nothing() && is_quantized(model_.graph);
  }

  template <typename Check>
  void record(const Check& check) {
    print_check(out_, check);
    add_to_json(json_, check, *samples_);
  }

  CheckResult check_as_typed() {
    if (arrives_quantized()) {
      IntegerCheck stored = check_stored(model_.graph, laboratory_, options_);
      record(stored);
      return std::move(stored.result);
    }
    CheckResult result = plumb::check(model_.graph, laboratory_, options_);
    record(result);
    return result;
  }

  Quantized calibrate(const Scheme& scheme) {
    Quantized quantized = quantize_and_note(model_, scheme, *calibration_, json_);
    note_if_flattered(model_, *samples_, calibration_->samples());
    return quantized;
  }

  v1::Result check_quantizing(const Scheme& scheme, bool builds) {
    const Quantized quantized = calibrate(scheme);
    const IntegerCheck planned = check_planned(model_.graph, quantized.plan, laboratory_, options_);
    record(planned);
    if (!quantized.steps.empty()) {
      out_.line();
      print_tuning(out_, quantized.steps);
    }
    v1::Result outcome{report(planned.result)};
    if (builds && !forbids_building(planned.result)) {
      outcome.engine = engine_of(quantized.plan);
    }
    return outcome;
  }

  v1::Result fix_integers(const Scheme& scheme, const RepairOptions& repairs) {
    if (!repairs.allows_edits || repairs.headroom != v1::RepairOptions().headroom ||
        options_.reference) {
      fail(ErrorKind::Usage,
           "allow_edits, headroom and a reference are for float16 and bfloat16; leave them out "
           "of a repair at an integer precision");
    }
    const Quantized quantized = calibrate(scheme);
    const IntegerFix result =
        fix_planned(model_.graph, quantized.plan, *calibration_, laboratory_,
                    {.min_sqnr_db = options_.min_sqnr_db, .allows_float = repairs.allows_float32});
    print_fix(out_, result, "");
    print_tuning(out_, quantized.steps);
    add_to_json(json_, result, *samples_);
    if (result.plan) {
      advise_on_loading(model_, *result.plan, "", out_, json_);
    }
    v1::Result outcome{report(result.plan.has_value(), result.plan ? result.after : result.before,
                              result.findings, {})};
    if (result.plan) {
      outcome.engine = engine_of(*result.plan);
    }
    return outcome;
  }

  v1::Result fix_floats(const RepairOptions& repairs) {
    if (arrives_quantized()) {
      fail(ErrorKind::Usage,
           "the model is already quantized; give fix its float original, and an integer precision");
    }
    if (options_.precision.changes_nothing() && coarsest_type(model_.graph) == DType::Float32) {
      fail(ErrorKind::Usage, "the model is float32; give the precision to repair it for");
    }
    respell_for(model_, options_.precision);
    const FixResult result = plumb::fix(model_.graph, laboratory_, options_, repairs);
    print_fix(out_, result, "");
    add_to_json(json_, result, *samples_);
    v1::Result outcome{report(result.graph.has_value(), result.graph ? result.after : result.before,
                              result.findings, result.notes)};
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
    model.graph = std::move(typed);
    return v1::Engine(std::make_shared<const v1::Engine::State>(std::move(model)));
  }

  v1::Engine engine_of(const IntegerPlan& plan) const {
    Model model = model_;
    adopt(model, plan);
    return v1::Engine(std::make_shared<const v1::Engine::State>(std::move(model)));
  }

  v1::Report report(const CheckResult& result) {
    return report(!result.fails(), result.verdict, result.findings, result.notes);
  }

  v1::Report report(bool passed, const Verdict& verdict, const std::vector<Finding>& findings,
                    const std::vector<std::string>& notes) {
    JobOutcome outcome{passed, verdict.score().db, findings, notes};
    for (const std::vector<std::string>& more : {model_.notes, samples_->notes()}) {
      outcome.notes.insert(outcome.notes.end(), more.begin(), more.end());
    }
    if (!outcome.notes.empty()) {
      out_.line();
    }
    return public_report(outcome, transcript_, json_);
  }

  Building building_;
  CheckOptions options_;
  ThreadPool pool_;
  Model model_;
  std::unique_ptr<Samples> samples_;
  Laboratory laboratory_;
  std::unique_ptr<Samples> calibration_samples_;  ///< If they are not the same.
  std::unique_ptr<Laboratory> calibration_;
  Json json_;
  Transcript transcript_;
  Terminal out_ = transcript_.terminal();
};

}  // namespace
}  // namespace api

v1::Report v1::check(const Source& model, const Data& data, const BuildOptions& options,
                     const CheckOptions& checking) {
  return api::in_public([&]() -> Report {
    return api::Job("check", model, data, options, checking).check(/*builds=*/false);
  });
}

v1::Result v1::build(const Source& model, const Data& data, const BuildOptions& options,
                     const CheckOptions& checking) {
  return api::in_public(
      [&] { return api::Job("build", model, data, options, checking).check(/*builds=*/true); });
}

v1::Result v1::fix(const Source& model, const Data& data, const BuildOptions& options,
                   const CheckOptions& checking, const RepairOptions& repairs) {
  return api::in_public([&] {
    require_headroom(repairs.headroom, "headroom");
    if (!repairs.allow_float32 && !repairs.allow_edits) {
      fail(plumb::ErrorKind::Usage, "without float32 nodes or edits, no repair is left; allow one");
    }
    return api::Job("fix", model, data, options, checking)
        .fix({.allows_float32 = repairs.allow_float32,
              .allows_edits = repairs.allow_edits,
              .headroom = repairs.headroom});
  });
}

}  // namespace plumb
