#include "jobs/testbed.h"

#include <algorithm>
#include "candidates/counterparts.h"
#include "data/paths.h"
#include "diagnose/devices/device_under_test.h"
#include "diagnose/floats/float_under_test.h"
#include "diagnose/integers/stored_under_test.h"
#include "formats/source_file.h"
#include "jobs/charts.h"
#include "jobs/loading.h"
#include "jobs/placement.h"
#include "jobs/writing.h"
#include "ops/array/noise.h"
#include "precision/quantized.h"
#include "support/text.h"
#include "targets/targets.h"

namespace plumb::jobs {
namespace {

std::unique_ptr<RuntimeSession> open_session(const Request& request) {
  return within("<<on>>", [&] {
    if (request.runtime.kind() == "exec") {
      request.guard->will_read(split_command(request.runtime.argument()));
    }
    return std::make_unique<RuntimeSession>(request.runtime, open_runtime);
  });
}

/// The user's file, if the runtime can be given that. One that chooses its own float types can,
/// whatever precision is asked of it.
std::shared_ptr<const SourceFile> source_for(Job& job, const TargetTraits& runtime) {
  const PrecisionRequest& precision = job.request().precision;
  const bool only_hints = runtime.reads_onnx && !runtime.obeys_node_types &&
                          !precision.is_quantized() && precision.layers.empty();
  std::shared_ptr<const SourceFile> source;
  if (precision.changes_nothing() || only_hints) {
    source = open_source_file(job, runtime.own_format);
  }
  if (!source && !runtime.reads_onnx) {
    fail(ErrorKind::Usage,
         "{} runs only {} files, in the precision that they have. Convert the model, and check the "
         "result with this one as <<reference>>",
         runtime.title, runtime.own_format);
  }
  const bool may_be_onnx = !source && precision.changes_nothing() && runtime.own_format != ".onnx";
  return may_be_onnx ? open_source_file(job, ".onnx") : source;
}

/// Opens the job's model. Returns the user's file if the runtime can be given it, and otherwise
/// null.
std::shared_ptr<const SourceFile> open_for_runtime(Job& job) {
  const Request& request = job.request();
  read_model(job);
  require_supported(job.model().graph);
  require_no_noise(job.model().graph);
  const Target* runner = target_running(request.runtime);
  std::shared_ptr<const SourceFile> source =
      source_for(job, runner != nullptr ? runner->traits() : TargetTraits());
  if (!source || !request.precision.changes_nothing()) {
    simplify_model(job);
    choose_opset(job);
  }
  return source;
}

const OpenedSamples& open_judged(Job& job) {
  return job.open(job.model().graph, job.judged_data(), /*rounds=*/true);
}

/// Whether steps may join a decoder's samples. They would count in an accuracy or a calibration.
bool takes_further_steps(Job& job) {
  const Request& request = job.request();
  const std::optional<DecoderBindings> decoder = find_decoder(job.model().graph);
  return decoder && decoder->logits != kNone && !request.precision.is_quantized() &&
         job.report().command != "eval" && !request.scoring.is_given() && !request.repair.max_drop;
}

/// Null if the job's own samples are all there is to judge.
std::unique_ptr<DecoderSamples> open_decoder_samples(Job& job, const Graph& reference) {
  const Request& request = job.request();
  const Graph& model = job.model().graph;
  const bool adds_steps = takes_further_steps(job);
  if (!request.generate && !adds_steps) {
    return nullptr;
  }
  require_decoder(model);  // before a sample is blamed for lacking its cache
  const OpenedSamples& prompts = open_judged(job);
  ConstantConverter constants;
  const Engine exact(widen(reference, constants), {.packs_weights = false});
  std::unique_ptr<DecoderSamples> samples;
  if (request.generate) {
    samples = std::make_unique<Continuations>(prompts, model, exact, *request.generate, job.pool(),
                                              request.listener.progress);
  } else {
    samples =
        std::make_unique<DecoderSamples>(prompts, model, job.pool(), request.listener.progress);
    samples->add_last_step(exact);
  }
  if (adds_steps && job.report().command == "fix") {
    samples->add_padded(exact);
  }
  if (!request.generate && samples->added() > 0) {
    const bool generates = job.report().command == "check" || job.report().command == "fix";
    job.note(fmt::format(
        "{} made from the first, to try the cache; {}<<generate>> judges a whole generation",
        samples->added() == 1 ? "one sample was" : fmt::format("{} samples were", samples->added()),
        generates ? "" : "<<plumb check>> with "));
  }
  return samples;
}

/// No repair is suggested where the model passes in plumb and the runtime only rounds worse.
bool is_worth_a_repair(const Finding& finding, const CheckResult& result) {
  return finding.is_repairable && !finding.nodes.empty() &&
         !(result.runtime && finding.cause == Cause::PrecisionLoss && result.runtime->own.passes());
}

/// Options for the check in plumb that is the baseline for an external runtime.
CheckOptions baseline_options(Job& job) {
  CheckOptions options = check_options(job);
  options.layers = false;
  options.as_shipped = false;
  options.doubts_device = false;
  return options;
}

}  // namespace

const Judging& judging_of(const Job& job, const Graph& reference) {
  const Judging& judging = job.request().judging;
  const std::vector<std::string> names = value_names(reference, reference.outputs());
  for (const KindRule& rule : judging.kinds) {
    if (std::none_of(names.begin(), names.end(),
                     [&](const std::string& name) { return glob_matches(rule.glob, name); })) {
      fail(ErrorKind::Usage, "<<judge>>: no output matches '{}'; {} has {}", rule.glob,
           job.request().reference ? "the reference" : "the model", listed(names));
    }
  }
  return judging;
}

CheckOptions check_options(Job& job) {
  const Request& request = job.request();
  // The page's own layers would compare the model with itself, and on the CPU.
  const bool is_on_cpu = job.backend()->is_cpu();
  return {.reference = open_reference(job),
          .min_sqnr_db = request.min_sqnr_db,
          .layers = request.layers || ((request.reference || !is_on_cpu) && request.draws_charts &&
                                       job.report().command == "check"),
          .doubts_device = is_on_cpu,
          // That can take longer than quantizing, and the model is wanted whatever it finds.
          .ranks_roundings = !request.output.force || request.layers,
          .backend = job.backend()};
}

Testbed::Testbed(Job& job, CheckOptions options)
    : job_(job),
      options_(std::move(options)),
      decoder_samples_(open_decoder_samples(job, reference())),
      samples_(decoder_samples_ ? *decoder_samples_ : open_judged(job)),
      workspace_(job.model().graph, samples_, job.pool(), job.request().listener.progress,
                 judging_of(job, options_.reference ? *options_.reference : job.model().graph)) {}

std::shared_ptr<EngineUnderTest> Testbed::in_plumb() {
  const PrecisionRequest& precision = job_.request().precision;
  return on_its_device(precision.is_quantized() ? quantized() : without_calibration(precision));
}

std::shared_ptr<EngineUnderTest> Testbed::quantized() {
  Calibrator& calibrator = calibrator_.emplace(job_);
  IntegerPlan plan = calibrator.quantize(&samples_);
  IntegerRules rules = job_.target().integer_rules(plan.scheme);
  workspace_.share_caches_of(calibrator.workspace());
  return std::make_shared<IntegerUnderTest>(job_.model().graph, std::move(plan), std::move(rules),
                                            calibrator.workspace(), workspace_, options_);
}

std::shared_ptr<EngineUnderTest> Testbed::without_calibration(const PrecisionRequest& precision) {
  const Graph& graph = job_.model().graph;
  if (stays_quantized(graph, precision)) {
    return stored_under_test(with_precision(graph, precision), workspace_, options_);
  }
  return std::make_shared<FloatUnderTest>(graph, precision, workspace_, options_);
}

RuntimeTestbed::RuntimeTestbed(Job& job)
    : source_(open_for_runtime(job)),
      as_read_(source_ && job.request().precision.changes_nothing() ? &job.model().graph : nullptr),
      session_(open_session(job.request())),
      testbed_(job, baseline_options(job)),
      setup_{*session_, testbed_.in_plumb(), std::bind_front(&Target::export_form, &job.target()),
             repair_options(job), job.request().layers} {
  const NumberFormat format = setup_.in_plumb->format();
  session_->set_precision(format.is_quantized() ? "int8" : format.name());
}

ExportedModel RuntimeTestbed::exported() const {
  return {as_read_ != nullptr ? *as_read_ : setup_.export_form(setup_.in_plumb->graph()), source_};
}

GenerationCheck RuntimeTestbed::check_generation() {
  GenerationCheck generation(testbed_.continuations(), setup_.in_plumb->comparator());
  if (testbed_.continuations() != nullptr) {
    generation.measure(exported(), *session_);
  }
  return generation;
}

std::shared_ptr<RuntimeUnderTest> RuntimeTestbed::on_runtime(bool in_depth) {
  return std::make_shared<RuntimeUnderTest>(setup_, exported(), setup_.in_plumb->measure(),
                                            in_depth);
}

RepairOptions repair_options(const Job& job) {
  const RepairRequest& asked = job.request().repair;
  const Target* runner = target_running(job.request().runtime);
  const TargetTraits target =
      (runner != nullptr && !runner->traits().obeys_node_types ? *runner : job.target()).traits();
  // In a Q/DQ model, a node stays float32 by having no Q/DQ pair, which every runtime respects.
  const bool keeps_float32 = target.obeys_node_types || job.request().precision.is_quantized();
  RepairOptions options{.allows_float32 = asked.allows_float32 && keeps_float32,
                        .allows_edits = asked.allows_edits};
  options.headroom = asked.headroom.value_or(options.headroom);
  if (!options.allows_float32 && !options.allows_edits) {
    fail(ErrorKind::Usage,
         "<<keep-constants>> leaves only float32 nodes, which {} rules out; drop one of them",
         asked.allows_float32 ? fmt::format("<<for {}>>", target.name) : "<<no-fp32>>");
  }
  return options;
}

void report_check(Job& job, CheckResult result, const std::string& fixed_path) {
  const std::string& words = job.request().shell_words;
  for (Finding& finding : result.findings) {
    // The usual remedy for these is `fix`, which has just failed.
    if (result.repair && result.runtime &&
        (finding.cause == Cause::Miscompute || finding.cause == Cause::RuntimeFailure)) {
      finding.remedy = "Report it to the vendor, with the folder that <<plumb reduce>> writes.";
    }
    if (fixed_path.empty() || !is_worth_a_repair(finding, result)) {
      continue;
    }
    job.report().is_repairable = true;
    if (!words.empty()) {
      finding.command = fmt::format("plumb fix {} -o {}", words, shell_word(fixed_path));
    }
  }
  if (!words.empty() && result.runtime && result.runtime->is_reducible && result.layers.empty()) {
    job.report().vendor_command = fmt::format(
        "plumb reduce {} -o {}", words, shell_word(stem_of(job.request().model.path) + ".reduced"));
  }
  job.report().check = std::move(result);
}

ResultListener interim_reporter(Job& job, const std::string& fixed_path,
                                const GenerationCheck* generation) {
  return [&job, fixed_path, generation](CheckResult so_far) {
    if (generation != nullptr) {
      so_far.generation = generation->verdict();
    }
    report_check(job, std::move(so_far), fixed_path);
    const std::string& command = job.report().command;
    if (job.request().listener.on_report && (command == "check" || command == "fix")) {
      job.request().listener.on_report(job.report());
    }
  };
}

void check_and_report(Job& job, EngineUnderTest& model, Testbed& testbed,
                      const std::string& fixed_path) {
  // A model that arrived quantized can be repaired only from its float original's weights.
  const bool is_stored = model.format().is_quantized() && model.integer_plan() == nullptr;
  const std::optional<ModelSource>& reference = job.request().reference;
  const std::string path = is_stored && (!reference || reference->module) ? "" : fixed_path;
  GenerationCheck generation(testbed.continuations(), model.comparator());
  generation.measure(model);
  CheckResult result = plumb::check(model, interim_reporter(job, path, &generation));
  generation.add_to(result);
  report_placement(job, model, testbed, result);
  draw_check(job, result, model, nullptr, testbed.workspace());
  if (!job.request().layers) {
    result.layers.clear();  // They were measured only for the page.
  }
  report_check(job, std::move(result), path);
}

}  // namespace plumb::jobs
