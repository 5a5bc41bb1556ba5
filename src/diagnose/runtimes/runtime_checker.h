#pragma once

// Weighs a runtime's verdict against plumb's own, to say whether the runtime or the precision is at
// fault, and starts the search that fits.
//
// - If both pass, the model does, in one build. The runtime is still looked into if it is well
//   behind plumb, and fails if a node is then confirmed to be wrong.
// - If only plumb fails, the runtime computes more widely than asked, and another device may not.
//   That is inconclusive.
// - If both fail, the findings are the precision's, and the runtime is tried again with those
//   repaired.
// - If only the runtime fails, or it refuses the model, crashes or hangs, its faults are located
//   (locate.h).

#include "diagnose/runtimes/runtime_under_test.h"

namespace plumb {

RuntimeSummary summary_of(const RuntimeSession& session, const Verdict& own,
                          const std::string& fallback);

/// `verdict` may cover only some of the samples that `measured` is about.
RuntimeDiagnosis diagnose_runtime(const RuntimeUnderTest& model, const Verdict& verdict,
                                  const MeasuredRun& measured, bool in_depth,
                                  const FindingListener& announce);

}  // namespace plumb
