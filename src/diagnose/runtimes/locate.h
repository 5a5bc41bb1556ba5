#pragma once

// Locates the nodes on which a runtime fails or gives wrong results.
//
// Each experiment costs a build, so the steps are ordered to need few.
// 1. All tensors are made outputs, on the worst sample. Each node is replayed on the runtime's own
//    inputs, so an error shows only where it starts, and it is confirmed by making only that error
//    in plumb. If no known mistake explains it (variants.h), the node is run alone. If it is right
//    there, the fault lies in a fusion, and the finding lists the nodes that it needs.
// 2. If watching hides the fault, or the runtime fails, prefixes of the graph are bisected, each
//    with only its last tensors as outputs. A few more builds find the earlier nodes that the fault
//    needs (isolate.h). A node that the runtime's message names is tried first.
// 3. Places that are written and connected alike are run alone, and join the finding if they fail
//    too (twins.h).
// 4. The rest of the model is tried for further faults.

#include "diagnose/runtimes/fault.h"

namespace plumb {

/// What the first run, of the whole model, has shown on the bisection's sample.
struct FaultThreshold {
  std::optional<RuntimeFailure> failure;
  SampleScore own;       ///< plumb's, at the same precision.
  SampleScore standard;  ///< A score below this shows the runtime's fault.
  DType format = DType::Float32;

  /// The runtime is so far behind plumb that chance cannot explain it, and bisecting is worthwhile.
  bool is_clear = true;
};

struct Located {
  std::vector<RuntimeFault> faults;
  std::vector<std::string> notes;
};

/// The faults among the steps of `within`. Each is announced once no later one can be merged with
/// it.
Located locate_faults(const Bisection& bisection, const FaultThreshold& threshold,
                      const Piece& within, const FindingListener& announce);

/// For a model that already fails at its precision: finds only errors too large to be rounding.
Located locate_gross_faults(const Bisection& bisection);

}  // namespace plumb
