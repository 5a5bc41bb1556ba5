#include <utility>
#include <vector>

#include "diagnose/devices/device_under_test.h"
#include "diagnose/floats/float_under_test.h"
#include "diagnose/models/differences.h"
#include "jobs/charts.h"
#include "jobs/loading.h"
#include "jobs/placement.h"
#include "jobs/prices.h"
#include "jobs/scoring.h"
#include "jobs/testbed.h"
#include "jobs/write_back.h"
#include "jobs/writing.h"
#include "passes/raise_opset.h"
#include "precision/quantized.h"
#include "support/files.h"
#include "targets/targets.h"

namespace plumb::jobs {
namespace {

constexpr std::string_view kNeedsData = "a repair can be verified only on real data";

/// Whether the request's file is to be a project like the model, and not a model.
bool writes_project(const Job& job) {
  const Project* project = job.project();
  if (project == nullptr || !project->is_own_name(job.request().output.path)) {
    return false;
  }
  if (!job.request().precision.is_quantized() || &job.target() != &project->target()) {
    fail(ErrorKind::Usage,
         "a config can be written only for {}, at an integer precision; end <<o>> with .onnx",
         project->target().traits().title);
  }
  require_room_for(job.request().output.path);
  return true;
}

void write_project(Job& job, const ModelUnderTest& model) {
  const std::string& path = job.request().output.path;
  write_file(path, job.project()->repaired(*model.integer_plan(), path));
  job.report().product = {path, model.format()};
  job.report().advice = job.target().advise({model.graph(), model.integer_plan(), path});
}

void require_any_size(const Request& request) {
  if (request.quantizer.max_bytes) {
    fail(ErrorKind::Usage,
         "a repair widens layers until the check passes, so it cannot keep to <<max-size>>; "
         "<<plumb convert>> gives the best model of that size");
  }
}

void require_repairable(const Graph& graph, const Request& request) {
  const PrecisionRequest& precision = request.precision;
  if (request.reference) {
    return;
  }
  if (stays_quantized(graph, precision)) {
    fail(ErrorKind::Usage,
         "the model is already quantized; give its float original with <<reference>>, or repair "
         "that with <<precision int8>>");
  }
  if (precision.changes_nothing() && coarsest_type(graph) == DType::Float32) {
    fail(ErrorKind::Usage,
         "the model is float32; say what to repair it for, as with <<precision fp16>> or "
         "<<reference ORIGINAL>>");
  }
}

/// Repairs the model, accepting only repairs whose accuracy loss is within `max_drop`.
Repaired repair_within_drop(Job& job, Testbed& testbed,
                            const std::shared_ptr<ModelUnderTest>& model, RepairOptions options) {
  constexpr double kRounding = 1e-9;
  const std::unique_ptr<AccuracyScorer> scorer =
      open_scorer(job, job.model().graph, testbed.samples(), testbed.workspace());
  AccuracySummary accuracy = summarize(*scorer);
  accuracy.max_drop = job.request().repair.max_drop.value_or(0);
  options.is_acceptable = [&](const Graph& graph) {
    return scorer->drop_of(graph) <= accuracy.max_drop + kRounding;
  };
  Repaired repaired = repair(model, options, interim_reporter(job));
  if (!repaired.model && Budget::is_spent()) {
    return repaired;
  }
  const bool is_cut_short = Budget::cut_short().has_value();
  const Budget overtime;
  accuracy.engine_name = model->format().name();
  accuracy.before = scorer->compare(model->graph());
  if (repaired.model) {
    accuracy.engine = scorer->compare(repaired.model->graph());
  }
  if (!repaired.steps.empty()) {
    PriceList prices(job, testbed, repaired.steps);
    prices.measure_accuracy(accuracy, is_cut_short ? nullptr : scorer.get());
    prices.report(repaired.result.repair.value());
  }
  report_accuracy(job, *scorer, std::move(accuracy));
  return repaired;
}

Repaired repair_to_mark(Job& job, Testbed& testbed, const std::shared_ptr<ModelUnderTest>& model,
                        const RepairOptions& options) {
  Repaired repaired = repair(model, options, interim_reporter(job));
  if (!repaired.steps.empty()) {
    PriceList(job, testbed, repaired.steps).report(repaired.result.repair.value());
  }
  return repaired;
}

void note_float32_nodes(Job& job, const CheckResult& result) {
  const std::optional<WideShare>& wide = result.repair.value().wide;
  if (job.request().target.empty() && result.format.is_float() && wide && !wide->nodes.empty()) {
    const TargetTraits target = target_with(&TargetTraits::obeys_node_types, false).traits();
    job.note(
        fmt::format("{} ignores float32 nodes, which this repair needs; for it, add <<for {}>>",
                    target.title, target.name));
  }
}

/// Gives the job's model the reference's version of whatever it computes differently. That comes
/// before any repair of its precision, which such a difference would mislead.
std::optional<Mended> mend_job_model(Job& job, Testbed& testbed, const RepairOptions& options) {
  if (!job.request().reference) {
    return std::nullopt;
  }
  std::optional<Mended> mended = mend_differences(*testbed.as_typed(), !options.allows_new_nodes);
  if (mended) {
    job.model().graph = mended->graph;
  }
  return mended;
}

void put_first(const Mended& mended, RepairSummary& summary) {
  summary.before = mended.before;
  summary.changes.insert(summary.changes.begin(), mended.changes.begin(), mended.changes.end());
}

void deliver_as_source(Job& job, const SourceFile& source, const Graph& original, Testbed& testbed,
                       const ModelUnderTest& repaired) {
  const CheckOptions options{.reference = job.request().reference ? testbed.reference() : original,
                             .min_sqnr_db = job.request().min_sqnr_db,
                             .backend = job.backend()};
  write_back(job, source, original, repaired.float_graph(), [&](const Graph& written) {
    const auto model = std::make_shared<FloatUnderTest>(written, job.request().precision,
                                                        testbed.workspace(), options);
    return on_its_device(model)->measure_worst_case().passes();
  });
  job.report().product = {job.request().output.path, repaired.format(), original.nodes().size()};
}

void fix_in_plumb(Job& job) {
  RepairOptions options = repair_options(job);
  open_model(job);
  const bool is_project = writes_project(job);
  if (!is_project) {
    require_writable(job, {FileKind::Onnx, FileKind::Engine, FileKind::Source});
  }
  const std::unique_ptr<SourceFile> source = is_project ? nullptr : open_for_writing_back(job);
  if (source) {
    options.allows_float32 = options.allows_new_nodes = false;
  }
  job.require_data(kNeedsData);
  require_repairable(job.model().graph, job.request());
  choose_opset(job);

  CheckOptions checking = check_options(job);
  checking.layers = false;  // A repair checks many models, and reports the layers of none.
  Testbed testbed(job, std::move(checking));
  const Graph original = source ? job.model().graph : Graph();
  const std::optional<Mended> mended = mend_job_model(job, testbed, options);
  const std::shared_ptr<EngineUnderTest> model = testbed.in_plumb();
  GenerationCheck generation(testbed.continuations(), model->comparator());
  generation.measure(*model);
  Repaired repaired = generation.repair([&] {
    return job.request().repair.max_drop ? repair_within_drop(job, testbed, model, options)
                                         : repair_to_mark(job, testbed, model, options);
  });
  if (mended) {
    put_first(*mended, repaired.result.repair.value());
  }
  report_placement(job, repaired.model ? *repaired.model : *model, testbed, repaired.result);
  draw_check(job, repaired.result, *model, repaired.model.get(), testbed.workspace());
  if (repaired.model && is_project) {
    write_project(job, *repaired.model);
  } else if (repaired.model && source) {
    deliver_as_source(job, *source, original, testbed, *repaired.model);
  } else if (repaired.model) {
    deliver(job, repaired.model->graph(), repaired.model->integer_plan());
  } else if (source) {
    job.note(
        "only constants can be changed in that format; with <<o>> ending in .onnx, nodes can be "
        "too");
  }
  note_float32_nodes(job, repaired.result);
  report_check(job, std::move(repaired.result), "");
}

/// Writes exactly the graph that was verified on the runtime, with no further export step.
void deliver_verified(Job& job, const ExportedModel& verified, const NumberFormat& format) {
  const std::string& path = job.request().output.path;
  Model model = job.model();
  const int original = std::exchange(model.graph, verified.graph).opset();
  const int opset = required_opset(model.graph);
  job.report().product = {path, format, model.graph.nodes().size(), opset};
  if (path.empty()) {
    record_origin(job, model);
    job.report().engine = std::move(model);
    return;
  }
  const bool is_onnx = verified.source && verified.source->extension() == ".onnx";
  save_for_runtime(model.graph, is_onnx ? verified.source.get() : nullptr, path, model.info,
                   job.request().guard.get());
  if (opset != original) {
    job.note(fmt::format("the opset was raised from {} to {}", original, opset));
  }
}

/// `in_plumb` is the repair of the precision's own faults, if one came before the runtime's.
void price_on_runtime(Job& job, RuntimeTestbed& testbed, const Repaired& in_plumb,
                      Repaired& repaired) {
  const RuntimeSetup& setup = testbed.setup();
  PriceList prices(job, testbed.testbed(),
                   in_plumb.model ? in_plumb.steps : std::vector<RepairStep>{{setup.in_plumb}});
  prices.continue_on_runtime(repaired.steps);
  prices.measure_latency(setup);
  prices.report(repaired.result.repair.value());
}

Repaired repair_on_runtime(Job& job, RuntimeTestbed& testbed) {
  const Repaired in_plumb = repair_precision(testbed.setup(), interim_reporter(job));
  const std::shared_ptr<RuntimeUnderTest> sound =
      with_precision_repaired(testbed.setup(), in_plumb);
  Repaired repaired =
      repair(sound ? sound : testbed.on_runtime(/*in_depth=*/false), {}, interim_reporter(job));
  if (sound) {
    const std::vector<Change>& first = sound->own().repair.value().changes;
    std::vector<Change>& changes = repaired.result.repair.value().changes;
    changes.insert(changes.begin(), first.begin(), first.end());
  }
  if (!repaired.steps.empty()) {
    price_on_runtime(job, testbed, in_plumb, repaired);
  }
  return repaired;
}

void fix_on_runtime(Job& job) {
  if (const Target* runner = target_running(job.request().runtime);
      runner != nullptr && !runner->traits().reads_onnx) {
    fail(ErrorKind::Usage,
         "{} cannot be given the models that a repair tries. Leave out <<on>>, and then check the "
         "repaired file with it",
         runner->traits().title);
  }
  require_writable(job, {FileKind::Onnx});
  RuntimeTestbed testbed(job);
  job.require_data(kNeedsData);
  draw_graph(job, job.model().graph);
  Repaired repaired =
      testbed.check_generation().repair([&] { return repair_on_runtime(job, testbed); });
  if (const auto* verified = dynamic_cast<const RuntimeUnderTest*>(repaired.model.get())) {
    deliver_verified(job, verified->exported(), verified->format());
  }
  report_check(job, std::move(repaired.result), "");
}

std::vector<std::string> restrictions_of(const Job& job) {
  const Request& request = job.request();
  const bool is_for_target = request.repair.allows_float32 && !request.target.empty() &&
                             request.precision.format && !request.precision.is_quantized() &&
                             !job.target().traits().obeys_node_types;
  std::vector<std::string> options;
  for (const auto& [is_given, option] : std::initializer_list<std::pair<bool, std::string>>{
           {!request.repair.allows_float32, "<<no-fp32>>"},
           {is_for_target, fmt::format("<<for {}>>", request.target)},
           {!request.repair.allows_edits, "<<keep-constants>>"},
           {request.min_sqnr_db.has_value(), "<<min-sqnr>>"},
           {request.repair.max_drop.has_value(), "<<max-drop>>"}}) {
    if (is_given) {
      options.push_back(option);
    }
  }
  return options;
}

}  // namespace

Report fix(const Request& request) {
  return run_job("fix", request, [](Job& job) {
    require_any_size(job.request());
    (job.request().runtime.choice.empty() ? fix_in_plumb : fix_on_runtime)(job);
    job.report().restrictions = restrictions_of(job);
  });
}

}  // namespace plumb::jobs
