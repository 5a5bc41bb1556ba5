#pragma once

#include <variant>

#include "candidates/continuations.h"
#include "candidates/runtime_candidate.h"

namespace plumb {

/// Runs every step on another runtime, through that runtime's own cache. A failure's sample counts
/// the steps of all prompts in order. The logits can be read until the session runs again.
std::variant<StepLogits, RuntimeFailure> run_steps_on(RuntimeSession& session,
                                                      const ExportedModel& model,
                                                      const Continuations& continuations,
                                                      const Workspace& workspace);

}  // namespace plumb
