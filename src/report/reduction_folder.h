#pragma once

#include "diagnose/runtimes/reduce.h"

namespace plumb {

/// What the report for a vendor says of the runtime.
struct ReportedRuntime {
  std::string description;
  std::optional<Reproducer> reproducer;
};

/// The files that `write_reduction` may write or remove in `folder`.
std::vector<std::string> reduction_files(const std::string& folder);

/// Whether `write_reduction` has written there before.
bool holds_reduction(const std::string& folder);

/// Writes the model, its inputs, the expected and the actual outputs, and a README that needs no
/// knowledge of plumb. Each file appears whole or not at all. Returns those that it wrote.
std::vector<std::string> write_reduction(const std::string& folder, const ReducedModel& reduction,
                                         const ReportedRuntime& runtime);

}  // namespace plumb
