#pragma once

// From a runtime that is wrong, or fails, to the nodes at fault.

#include "compare/finding.h"
#include "diagnose/runtimes/isolate.h"

namespace plumb {

/// The remedy for a fault of a node, where no better one is known.
inline constexpr std::string_view kUsualRuntimeRemedy =
    "<<plumb fix>> with <<on>> tries equivalent nodes, and <<plumb reduce>> writes the smallest "
    "failing model for the vendor.";

struct RuntimeFault {
  Finding finding;
  NodeId last = kNone;  ///< The step whose result shows it; kNone if none is known.
  Symptom symptom;
  std::string behaviour;              ///< As in `Miscompute`.
  std::optional<FailingCut> culprit;  ///< If the search has already isolated it.
};

/// What the first run, of the whole model, has shown on the bisection's sample.
struct FaultThreshold {
  std::optional<RuntimeFailure> failure;
  SampleScore own;       ///< plumb's, at the same precision.
  SampleScore standard;  ///< Below this, the runtime's fault is showing.
  DType format = DType::Float32;

  /// The runtime is so far behind plumb that chance cannot explain it, and bisecting is worthwhile.
  bool is_clear = true;
};

struct Located {
  std::vector<RuntimeFault> faults;
  std::vector<std::string> notes;
};

/// First all tensors at once; and if that hides the fault or the runtime fails, by bisection. Then
/// the rest of the model is tried, for further faults.
Located locate_faults(const Bisection& bisection, const FaultThreshold& threshold);

/// For a model that its precision already breaks, where only gross errors can be told from that.
Located locate_gross_faults(const Bisection& bisection);

}  // namespace plumb
