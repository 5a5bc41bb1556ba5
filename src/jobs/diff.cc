#include "buffers/diff_dumps.h"
#include "data/input_spec.h"
#include "jobs/charts.h"

namespace plumb::jobs {
namespace {

void compare_buffers(Job& job) {
  const Request& request = job.request();
  DiffOptions options{.pass_mark_db = request.min_sqnr_db.value_or(kDiffPassMarkDb),
                      .dtype = request.diff.dtype,
                      .dumps = job.dump_options()};
  if (!request.shapes.empty()) {
    options.shape =
        within("<<shape>>", [&] { return parse_shape_request(request.shapes.back()).second; });
  }
  const DiffRequest& asked = request.diff;
  DiffResult result = asked.in_memory
                          ? diff_dumps(asked.in_memory->first, asked.in_memory->second, options)
                          : diff_files(asked.expected, asked.actual, options);
  draw_diff(job, result);
  job.note(result.notes);
  job.report().diff = std::move(result);
}

}  // namespace

Report diff(const Request& request) {
  return run_job("diff", request, compare_buffers);
}

}  // namespace plumb::jobs
