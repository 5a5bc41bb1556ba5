#pragma once

#include "jobs/job.h"

namespace plumb::jobs {

/// Scores `reference` on the samples, which the workspace holds, with the request's labels.
AccuracyScorer open_scorer(const Job& job, const Graph& reference, const OpenedSamples& samples,
                           const Workspace& workspace);

/// A summary with only the reference's metrics filled in.
AccuracySummary summarize(const AccuracyScorer& scorer);

}  // namespace plumb::jobs
