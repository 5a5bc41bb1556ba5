#pragma once

// What each job adds to the HTML report. These do nothing unless the request asks for a page.

#include "jobs/job.h"

namespace plumb::jobs {

/// Adds the graph's outline. It runs nothing, so it also suits results from a dump or a runtime.
void draw_graph(Job& job, const Graph& graph);

/// Adds charts of the layers, and of the tensors that the findings concern, for a model run in
/// plumb and for its repair if there is one.
void draw_check(Job& job, const CheckResult& result, const ModelUnderTest& model,
                const ModelUnderTest* repaired, Workspace& workspace);

void draw_diff(Job& job, const DiffResult& result);
void draw_accuracy(Job& job, const AccuracyScorer& scorer, const AccuracySummary& accuracy);

}  // namespace plumb::jobs
