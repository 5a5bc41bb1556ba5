#pragma once

// The file that --json names.

#include <span>
#include <string>

namespace plumb::cli {

/// Found without the parser, so that a mistake in another option is reported there too.
std::string find_json_path(std::span<const std::string> words);

/// Fails before the work, and not after it, if the file cannot be written or holds something
/// else. Someone who takes --json for a flag and writes `--json model.onnx` must not lose the
/// model.
void prepare_json_file(const std::string& path);

/// A job that ends early has not met all its inputs, so the guard cannot vouch for other files.
bool may_hold_error(const std::string& path);

}  // namespace plumb::cli
