#pragma once

// The file that --json names.

#include <string>

namespace plumb::cli {

/// Fails before the work, and not after it, if the file cannot be written or holds something
/// else. Someone who takes --json for a flag and writes `--json model.onnx` must not lose the
/// model.
void prepare_json_file(const std::string& path);

/// Whether an error report may be written to `path`: it is absent, empty or an earlier report. The
/// guard cannot decide this, since a job that fails early has not registered all its inputs.
bool may_hold_error(const std::string& path);

}  // namespace plumb::cli
