#pragma once

// Is the model right on another runtime? Three results are compared: the reference's, plumb's at
// the same precision, and the runtime's. That tells the precision's faults from the runtime's.

#include "diagnose/check.h"
#include "diagnose/runtimes/locate.h"

namespace plumb {

/// A model for a runtime, with plumb's own check of it.
struct Rehearsed {
  ExportedModel model;
  CheckResult own;
};

struct RuntimeCheckOptions {
  bool layers = false;  ///< A row for each step, on one sample.

  /// The model without the precision's own faults, behind which the runtime's could hide.
  std::function<std::optional<Rehearsed>()> repaired;
};

struct RuntimeCheck {
  CheckResult result;  ///< The runtime's verdict, which is empty if it failed, and all findings.
  std::optional<RuntimeFailure> failure;
  Verdict own;  ///< plumb's.
  std::string runtime;
  std::string precision;  ///< For the caller to set, if it is not the format's name.
  size_t builds = 0;

  /// The runtime's own faults, and the bisection whose steps they refer to.
  std::vector<RuntimeFault> faults;
  std::shared_ptr<const Bisection> bisection;
};

/// The comparator is the one that plumb's own check had. It and the session must outlive the
/// result.
RuntimeCheck check_on(const Rehearsed& subject, RuntimeSession& session, Comparator& comparator,
                      const RuntimeCheckOptions& options = {});

}  // namespace plumb
