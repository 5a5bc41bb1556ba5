#pragma once

// Is the model right on another runtime? Three results are compared: the reference's, plumb's at
// the same precision, and the runtime's. That tells the precision's faults from the runtime's.

#include "diagnose/check.h"
#include "diagnose/foreign/locate.h"

namespace plumb {

struct RuntimeCheck {
  CheckResult result;  ///< The runtime's verdict, which is empty if it failed, and all findings.
  std::optional<RuntimeFailure> failure;
  Verdict own;  ///< plumb's.
  std::string runtime;
  size_t builds = 0;

  /// The runtime's own faults, and the inquiry whose steps they refer to.
  std::vector<RuntimeFault> faults;
  std::shared_ptr<const Inquiry> inquiry;
};

/// `own` is plumb's check of the same model, by the same judge. With `layers`, there is a row for
/// each step, on one sample. The session and the judge must outlive the result.
RuntimeCheck check_on(const Handover& model, const CheckResult& own, RuntimeSession& session,
                      Judge& judge, bool layers = false);

}  // namespace plumb
