#include "jobs/loading.h"
#include "jobs/testbed.h"
#include "jobs/writing.h"

namespace plumb::jobs {
namespace {

void build_engine(Job& job) {
  const Request& request = job.request();
  require_writable(job, {FileKind::Engine});
  open_model(job);
  if (job.lacks_data()) {
    admit_no_check(job);
    if (!request.shapes.empty() || request.rounds_inputs) {
      fail(ErrorKind::Usage, "<<{}>> is for a check, which needs data; add <<input PATH>>",
           request.rounds_inputs ? "round-inputs" : "shape");
    }
    deliver_unchecked(job);
    return;
  }
  Testbed testbed(job, check_options(job));
  const std::shared_ptr<EngineUnderTest> model = testbed.in_plumb();
  check_and_report(job, *model, testbed, request.output.path);
  deliver_if_sound(job, *model);
}

void load_engine(Job& job) {
  const PrecisionRequest& precision = job.request().precision;
  if (precision.is_quantized()) {
    fail(ErrorKind::Usage,
         "integer ranges are learned from real data; call <<plumb build>> with <<input>> or "
         "<<calibrate>>");
  }
  open_model(job);
  Model& model = job.model();
  Graph typed = with_precision(model.graph, precision);
  if (!precision.changes_nothing() && is_narrow_float(coarsest_type(typed))) {
    model.notes.insert(model.notes.begin(),
                       fmt::format("nothing was checked in {}; build checks it on data",
                                   name_of(coarsest_type(typed))));
  }
  deliver(job, std::move(typed));
}

}  // namespace

Report build(const Request& request) {
  return run_job("build", request, build_engine);
}

Report load(const Request& request) {
  return run_job("load", request, load_engine);
}

}  // namespace plumb::jobs
