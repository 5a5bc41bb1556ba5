#include "jobs/scoring.h"

#include "data/sample_files.h"
#include "precision/quantized.h"

namespace plumb::jobs {

AccuracyScorer open_scorer(const Job& job, const Graph& reference, const OpenedSamples& samples,
                           const Workspace& workspace) {
  const DataOptions data = job.data_options(job.judged_data(), /*rounds=*/true);
  ScoringOptions options = job.request().scoring;
  if (!job.request().ignores_labels && !data.inputs.empty()) {
    const std::string path = path_of_input(data.inputs.front());
    const std::optional<Manifest> manifest = read_manifest(path, data.formats);
    options.input = manifest ? manifest->path : path;
  }
  options.pictures = data.pictures;
  options.has_rounded_reference = narrowest_format(reference).type != DType::Float32;
  return {reference, samples, workspace, std::move(options)};
}

AccuracySummary summarize(const AccuracyScorer& scorer) {
  return {.samples = scorer.sample_count(),
          .labels = scorer.label_source(),
          .head = scorer.head(),
          .min_score = scorer.options().min_score,
          .better_numbering = scorer.better_numbering(),
          .reference = scorer.reference_metrics(),
          .reference_name = scorer.options().has_rounded_reference ? "as given" : "float"};
}

}  // namespace plumb::jobs
