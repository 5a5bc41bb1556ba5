#include "data/paths.h"
#include "jobs/testbed.h"
#include "jobs/writing.h"
#include "report/reduction_folder.h"

namespace plumb::jobs {
namespace {

/// Fails if a file would be overwritten, unless the folder holds an earlier reduction.
void require_free_folder(const Request& request) {
  const std::string& folder = request.output.path;
  if (folder.empty() || request.runtime.choice.empty()) {
    fail(ErrorKind::Usage,
         "a reduction needs a runtime, named by <<on>>, and a folder, named by <<o>>");
  }
  const std::vector<std::string> files = reduction_files(folder);
  make_folder(folder);  // First, so that the guard can resolve paths inside it.
  for (const std::string& path : files) {
    request.guard->will_write(path, "<<o>>");
    if (path_exists(path) && !holds_reduction(folder)) {
      fail(ErrorKind::Usage, "<<o>> would overwrite {}; choose another folder", path);
    }
  }
  require_room_for(files.front());
}

ReductionSummary write_for_vendor(Job& job, ReducedModel reduced,
                                  const RuntimeDiagnosis& diagnosis) {
  const Redactor& redactor = job.report().redactor;
  reduced.account = redactor.message(reduced.account);
  const ReportedRuntime runtime{redactor.message(diagnosis.result.runtime.value().name),
                                diagnosis.bisection->session().reproducer()};
  ReductionSummary summary{.files = write_reduction(job.request().output.path, reduced, runtime),
                           .nodes_before = diagnosis.bisection->graph().nodes().size(),
                           .nodes = reduced.trial.graph().nodes().size(),
                           .has_random_weights = reduced.has_random_weights,
                           .finding = diagnosis.faults.front().finding};
  summary.finding.remedy.clear();
  if (diagnosis.faults.size() > 1) {
    job.note(
        fmt::format("this is the worst of {} faults; <<plumb check>> lists them, and <<output "
                    "TENSOR>> leaves out those after a tensor",
                    diagnosis.faults.size()));
  }
  job.note(
      reduced.has_random_weights
          ? "names, shapes, constant indices, infinities and single constants are still the model's"
          : "the folder holds the weights of these nodes, and values computed from your data");
  return summary;
}

ReductionSummary reduce_first_fault(Job& job, const RuntimeDiagnosis& diagnosis) {
  if (diagnosis.faults.empty()) {
    return {.obstacle = "no fault of the runtime's own was found"};
  }
  const RuntimeFault& fault = diagnosis.faults.front();
  std::optional<ReducedModel> reduced = plumb::reduce(*diagnosis.bisection, fault);
  if (!reduced) {
    return {.obstacle = "no part of the model shows the fault alone"};
  }
  if (!job.request().output.real_weights && !diagnosis.bisection->session().reads_onnx()) {
    return {.obstacle =
                "this runtime reads only cuts of the model's own file, which keep their weights. "
                "<<real-weights>> writes one, with values computed from your data"};
  }
  if (!job.request().output.real_weights) {
    reduced = with_random_weights(*diagnosis.bisection, fault, *reduced);
  }
  if (!reduced) {
    return {.obstacle =
                "with random weights and inputs, the fault goes away. <<real-weights>> writes "
                "those of the few nodes that show it, with values computed from your data"};
  }
  return write_for_vendor(job, std::move(*reduced), diagnosis);
}

void reduce_model(Job& job) {
  require_free_folder(job.request());
  RuntimeTestbed testbed(job);
  const std::shared_ptr<RuntimeUnderTest> model = testbed.on_runtime(/*in_depth=*/true);
  CheckResult& result = job.report().check.emplace(plumb::check(*model));
  // This stands if the budget runs out.
  ReductionSummary& summary =
      job.report().reduction.emplace(ReductionSummary{.obstacle = Stopped().what()});
  Budget::check();
  summary = reduce_first_fault(job, model->diagnosis(result.verdict));
  result.runtime.value().builds = testbed.setup().session.builds();
  if (!summary.files.empty()) {
    result.notes.clear();  // They are about the whole model.
  }
}

}  // namespace

Report reduce(const Request& request) {
  return run_job("reduce", request, reduce_model);
}

}  // namespace plumb::jobs
