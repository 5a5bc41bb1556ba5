#pragma once

#include "diagnose/runtimes/reduce.h"

namespace plumb {

/// What the report for a vendor says of the runtime.
struct Accused {
  std::string description;
  std::string runner_arguments;  ///< For python/runners/run_model.py; empty if that did not run it.
};

/// The files that `write_reduction` may write or remove in `folder`.
std::vector<std::string> reduction_files(const std::string& folder);

/// Whether `write_reduction` has written there before.
bool holds_reduction(const std::string& folder);

/// Writes the model, its inputs, the expected and the actual outputs, and a README that needs no
/// knowledge of plumb. Each file appears whole or not at all. Returns those that it wrote.
std::vector<std::string> write_reduction(const std::string& folder, const ReducedModel& reduction,
                                         const Accused& runtime);

}  // namespace plumb
