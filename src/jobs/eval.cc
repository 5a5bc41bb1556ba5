#include "jobs/loading.h"
#include "jobs/placement.h"
#include "jobs/scoring.h"

namespace plumb::jobs {
namespace {

void require_samples(const Request& request) {
  if (!request.data.is_given()) {
    fail(ErrorKind::Usage,
         "there is nothing to score the model on; name the data with <<input PATH>>");
  }
}

void report_evaluation(Job& job, const AccuracyScorer& scorer, AccuracySummary accuracy) {
  report_accuracy(job, scorer, std::move(accuracy));
  if (scorer.options().has_rounded_reference && !job.request().reference) {
    job.note(
        "the model is already narrow or quantized; <<reference>> puts its float original beside "
        "it");
  }
}

void evaluate_in_plumb(Job& job) {
  const Request& request = job.request();
  require_samples(request);
  open_model(job);
  const std::optional<Graph> original = open_reference(job);
  const Graph& reference = original ? *original : job.model().graph;
  const OpenedSamples& samples = job.open(reference, request.data, /*rounds=*/true);
  Workspace workspace(reference, samples, job.pool(), request.listener.progress);
  const std::unique_ptr<AccuracyScorer> scorer = open_scorer(job, reference, samples, workspace);
  AccuracySummary accuracy = summarize(*scorer);
  if (has_engine_to_score(job)) {
    accuracy.engine_name = request.precision.format ? request.precision.format->name() : "engine";
    const Graph typed = typed_graph(job, &samples);
    accuracy.engine = scorer->compare(typed);
    report_placement(job, typed, workspace);
  } else if (accuracy.labels.empty()) {
    fail(ErrorKind::Usage,
         "there is nothing to compare with; add <<labels FILE>>, <<precision P>>, <<reference "
         "FLOAT_MODEL>> or <<on RUNTIME>>");
  }
  report_evaluation(job, *scorer, std::move(accuracy));
}

void evaluate_on_runtime(Job& job) {
  require_samples(job.request());
  RuntimeTestbed runtime(job);
  Testbed& testbed = runtime.testbed();
  RuntimeSession& session = runtime.setup().session;
  const std::unique_ptr<AccuracyScorer> scorer =
      open_scorer(job, testbed.reference(), testbed.samples(), testbed.workspace());
  const ExportedModel exported = runtime.exported();
  RuntimeCandidate candidate(exported, session, testbed.workspace());
  AccuracySummary accuracy = summarize(*scorer);
  accuracy.engine = scorer->compare(candidate);
  accuracy.engine_name = session.name();
  accuracy.runtime = session.description();
  if (!session.fallback().empty()) {
    job.note("not all of the model ran on the device that was named: " + session.fallback());
  }
  report_evaluation(job, *scorer, std::move(accuracy));
}

}  // namespace

Report eval(const Request& request) {
  return run_job("eval", request,
                 request.runtime.choice.empty() ? evaluate_in_plumb : evaluate_on_runtime);
}

}  // namespace plumb::jobs
