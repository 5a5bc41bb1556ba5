#pragma once

#include <optional>

#include "formats/source_file.h"
#include "jobs/job.h"

namespace plumb::jobs {

/// Loads the job's model without simplifying it, cut down to the request's outputs. With
/// `only_to_describe`, a Caffe network may lack its weights, or have shapes that do not fit.
void read_model(Job& job, bool only_to_describe = false);

/// Does nothing for an engine, which is simplified already.
void simplify_model(Job& job);

/// Reads and simplifies the model, and fails if plumb cannot run it. The original graph is freed.
void open_model(Job& job);

/// The file from which the job's model has been read. Null unless it is in that format.
std::unique_ptr<SourceFile> open_source_file(Job& job, std::string_view extension);

/// The simplified graph of the request's reference, if it has one, with the inputs and outputs of
/// the job's model.
std::optional<Graph> open_reference(Job& job);

/// Records the hash of the model's files. An engine keeps the hash of the model it was built from.
void record_source(Model& model);

}  // namespace plumb::jobs
