#pragma once

#include <string>

#include "jobs/request.h"

namespace plumb::jobs {

/// The file for a check's JUnit report. With an empty path, nothing is done.
class JunitFile {
 public:
  explicit JunitFile(std::string path) : path_(std::move(path)) {}

  /// Fails before the work if the file cannot be written, or holds something else. An earlier
  /// report is replaced by an error at once, so that a killed process leaves no stale pass.
  void prepare() const;

  /// Keeps the file from being one that the job reads, or another of its results.
  void guard(const Request& request) const;

  void write(const std::string& xml) const;

  /// Writes only over an earlier report. The guard cannot decide that alone, since a job that fails
  /// early has not registered all its inputs.
  void write_error(const Request& request, const std::string& message) const;

 private:
  std::string path_;
};

}  // namespace plumb::jobs
