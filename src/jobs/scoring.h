#pragma once

#include "jobs/job.h"

namespace plumb::jobs {

/// Scores `reference` on the samples, which the workspace holds, with the request's labels.
AccuracyScorer open_scorer(const Job& job, const Graph& reference, const OpenedSamples& samples,
                           const Workspace& workspace);

/// The reference's side of it.
AccuracySummary summarize(const AccuracyScorer& scorer);

}  // namespace plumb::jobs
