#include "jobs/scoring.h"

#include "compare/accuracy/labels.h"
#include "compare/accuracy/mask_labels.h"
#include "data/paths.h"
#include "data/sample_files.h"
#include "jobs/charts.h"
#include "ops/quantized/real_bindings.h"
#include "precision/quantized.h"

namespace plumb::jobs {
namespace {

ScoringOptions scoring_options(const Job& job) {
  const DataOptions data = job.data_options(job.judged_data(), /*rounds=*/true);
  ScoringOptions options = job.request().scoring;
  if (!job.request().ignores_labels && !data.inputs.empty()) {
    const std::string path = path_of_input(data.inputs.front());
    const std::optional<Manifest> manifest = read_manifest(path, data.formats);
    options.input = manifest ? manifest->path : path;
  }
  options.pictures = data.pictures;
  return options;
}

bool data_carries_labels(const Job& job, const OpenedSamples& samples) {
  const std::string input = scoring_options(job).input;
  return !input.empty() && carries_labels(input, samples);
}

}  // namespace

std::unique_ptr<AccuracyScorer> open_scorer(const Job& job, const Graph& reference,
                                            const OpenedSamples& samples, Workspace& workspace,
                                            bool needs_labels) {
  ScoringOptions options = scoring_options(job);
  options.needs_labels = needs_labels;
  options.has_rounded_reference = narrowest_format(reference).type != DType::Float32;
  if (is_folder(options.labels)) {
    job.request().guard->will_read(mask_files(options.labels));
  }
  return std::make_unique<AccuracyScorer>(with_real_outputs(reference), samples, workspace,
                                          std::move(options), job.backend());
}

AccuracySummary summarize(const AccuracyScorer& scorer) {
  return {.samples = scorer.picture_count(),
          .labels = scorer.label_source(),
          .head = scorer.head(),
          .min_score = scorer.options().min_score,
          .better_numbering = scorer.better_numbering(),
          .reference = scorer.reference_metrics(),
          .reference_name = scorer.options().has_rounded_reference ? "as given" : "float"};
}

bool has_engine_to_score(const Job& job) {
  const Request& request = job.request();
  return request.reference || !request.precision.changes_nothing() ||
         request.precision.arithmetic || !job.backend()->is_cpu();
}

void report_accuracy(Job& job, const AccuracyScorer& scorer, AccuracySummary accuracy) {
  job.note(scorer.notes());
  draw_accuracy(job, scorer, accuracy);
  job.report().accuracy = std::move(accuracy);
}

CheckAccuracy::CheckAccuracy(Job& job, Testbed& testbed) : job_(job), testbed_(testbed) {
  const ScoringOptions& asked = job.request().scoring;
  if (!asked.is_given()) {
    return;
  }
  job.require_data("accuracy needs real data");
  if (asked.has_labels() || data_carries_labels(job, testbed.samples())) {
    open();
  } else {
    fail(ErrorKind::Usage,
         "a check measures accuracy only against labels; add <<labels FILE>>, or leave out the "
         "options for accuracy");
  }
}

void CheckAccuracy::open() {
  scorer_ = open_scorer(job_, testbed_.reference(), testbed_.samples(), testbed_.workspace(),
                        /*needs_labels=*/true);
}

void CheckAccuracy::score(const std::function<void(AccuracySummary&)>& add_engine) {
  try {
    if (!scorer_ && data_carries_labels(job_, testbed_.samples())) {
      open();
    }
    if (!scorer_) {
      return;
    }
    AccuracySummary accuracy = summarize(*scorer_);
    accuracy.is_beside_verdict = true;
    add_engine(accuracy);
    report_accuracy(job_, *scorer_, std::move(accuracy));
  } catch (const Error& error) {
    if (scorer_ && !job_.backend()->is_cpu() && may_be_of_device(error)) {
      throw;
    }
    job_.note(job_.request().scoring.is_given()
                  ? fmt::format("accuracy was not measured: {}", error.what())
                  : "the data seems to have labels, but they do not fit the outputs, so accuracy "
                    "was not measured; <<plumb eval>> says why");
  }
}

void CheckAccuracy::report(const EngineUnderTest& model) {
  score([&](AccuracySummary& accuracy) {
    if (has_engine_to_score(job_)) {
      accuracy.engine_name = model.format().name();
      accuracy.engine = scorer_->compare(model.graph());
    }
  });
}

void CheckAccuracy::report(const RuntimeUnderTest& model) {
  if (!model.measured_outputs()) {
    return;
  }
  score([&](AccuracySummary& accuracy) {
    RecordedCandidate candidate(model.exported().graph, model.measured_outputs());
    accuracy.engine_name = model.setup().session.name();
    accuracy.engine = scorer_->compare(candidate);
  });
}

}  // namespace plumb::jobs
