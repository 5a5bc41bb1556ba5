#pragma once

// A repair that only changes constants, written in the format that the model came in.

#include <functional>

#include "formats/source_file.h"
#include "jobs/job.h"

namespace plumb::jobs {

/// The model's own file, if the request's output is to be in its format, and null if that is to be
/// ONNX or an engine. Fails if the model is in another format, or the precision is an integer one.
std::unique_ptr<SourceFile> open_for_writing_back(Job& job);

/// Writes the file with the constants in which `repaired` differs from `original`. It is first
/// written elsewhere and read again, and `passes` must accept that graph.
void write_back(Job& job, const SourceFile& source, const Graph& original, const Graph& repaired,
                const std::function<bool(const Graph&)>& passes);

}  // namespace plumb::jobs
