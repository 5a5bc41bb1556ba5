#include "data/paths.h"
#include "diagnose/runtimes/device_arithmetic.h"
#include "diagnose/traces/dump_under_test.h"
#include "diagnose/traces/recorded_samples.h"
#include "jobs/charts.h"
#include "jobs/loading.h"
#include "jobs/scoring.h"
#include "jobs/testbed.h"
#include "ops/array/noise.h"
#include "passes/simplify.h"
#include "report/layers_report.h"

namespace plumb::jobs {
namespace {

void check_dump(Job& job) {
  const Request& request = job.request();
  const Dump dump = open_dump(request.traces, job.dump_options());
  read_model(job);
  Graph& graph = job.model().graph;
  if (!job.model().is_built) {
    graph = within(request.model.path, [&] { return fold_constants(graph); });
  }
  require_supported(graph);
  require_no_noise(graph);

  const std::unique_ptr<const Samples> recorded =
      request.data.is_given() ? nullptr : traces::recorded_samples(graph, dump);
  Workspace workspace(graph, recorded ? *recorded : job.open(graph, request.data, /*rounds=*/true),
                      job.pool(), request.listener.progress, judging_of(job, graph));
  const TraceOptions options{
      .format = request.precision.format,
      .weight_bits = request.quantizer.weight_bits.value_or(
          request.precision.is_quantized() ? request.precision.format.value().bits : 8),
      .min_sqnr_db = request.min_sqnr_db,
      .layers = request.layers || request.draws_charts,
      .data = job.data_options(request.data, /*rounds=*/true)};
  CheckResult result =
      plumb::check(*dump_under_test(graph, workspace, dump, options), interim_reporter(job));
  draw_graph(job, graph);
  if (request.draws_charts) {
    job.report().page["layers"] = to_json(result.layers);
  }
  if (!request.layers) {
    result.layers.clear();  // They were measured only for the page.
  }
  if (recorded) {
    job.note(recorded->notes());
  }
  report_check(job, std::move(result), "");
}

void check_on_runtime(Job& job) {
  RuntimeTestbed testbed(job);
  CheckAccuracy accuracy(job, testbed.testbed());
  GenerationCheck generation = testbed.check_generation();
  const std::shared_ptr<RuntimeUnderTest> model = testbed.on_runtime(/*in_depth=*/true);
  draw_graph(job, model->graph());
  const std::string fixed_path = stem_of(job.request().model.path) + ".fixed.onnx";
  CheckResult result = check_on_device(*model, interim_reporter(job, fixed_path, &generation));
  generation.add_to(result);
  report_check(job, std::move(result), fixed_path);
  accuracy.report(*model);
}

void check_in_plumb(Job& job) {
  open_model(job);
  CheckOptions options = check_options(job);
  options.condenses_verdicts = job.backend()->is_cpu();
  Testbed testbed(job, std::move(options));
  CheckAccuracy accuracy(job, testbed);
  const std::shared_ptr<EngineUnderTest> model = testbed.in_plumb();
  // The repair of a vendor's project is another project file, and not an ONNX model.
  const std::string& path = job.request().model.path;
  const bool is_project =
      model->integer_plan() != nullptr && model->integer_plan()->scheme.is_prescribed;
  const bool keeps_format = job.request().reference && job.request().precision.changes_nothing();
  const std::string ending =
      fmt::format(".{}.onnx", keeps_format ? "fixed" : model->format().name());
  check_and_report(job, *model, testbed, stem_of(path) + (is_project ? ".fixed.txt" : ending));
  accuracy.report(*model);
}

}  // namespace

Report check(const Request& request) {
  if (!request.traces.empty()) {
    return run_job("check", request, check_dump);
  }
  return run_job("check", request,
                 request.runtime.choice.empty() ? check_in_plumb : check_on_runtime);
}

}  // namespace plumb::jobs
