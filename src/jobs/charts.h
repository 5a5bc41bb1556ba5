#pragma once

// What each job adds to the page. All of these do nothing unless the request asks for charts.

#include "jobs/job.h"

namespace plumb::jobs {

/// The graph around the findings. It runs nothing, so it suits results from elsewhere.
void draw_graph(Job& job, const Graph& graph);

/// The layers and the telling tensors of a model in plumb, and of its repair if there is one.
void draw_check(Job& job, const CheckResult& result, const ModelUnderTest& model,
                const ModelUnderTest* repaired, Workspace& workspace);

void draw_diff(Job& job, const DiffResult& result);
void draw_accuracy(Job& job, const AccuracyScorer& scorer, const AccuracySummary& accuracy);

}  // namespace plumb::jobs
