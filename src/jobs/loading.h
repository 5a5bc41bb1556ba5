#pragma once

#include <optional>

#include "jobs/job.h"

namespace plumb::jobs {

/// Gives the job its model as it was read, cut down to the request's outputs. If it is only to be
/// described, a Caffe network may lack its weights, or have sizes that do not fit.
void read_model(Job& job, bool only_to_describe = false);

/// Unless it is an engine, and so has been simplified already.
void simplify_model(Job& job);

/// Both of those, for a model that plumb can run. Nothing of the graph as it was read stays in
/// memory.
void open_model(Job& job);

/// The simplified graph of the request's reference, if it has one.
std::optional<Graph> open_reference(Job& job);

/// Records the hash of the model's files. An engine keeps that of its source.
void record_source(Model& model);

}  // namespace plumb::jobs
