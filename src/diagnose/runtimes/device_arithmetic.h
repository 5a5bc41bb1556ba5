#pragma once

#include "diagnose/runtimes/runtime_under_test.h"

namespace plumb {

/// Checks a model on a runtime, and works out which arithmetic the runtime has, if the model fares
/// very differently with the two. A runtime that has half arithmetic is then judged against plumb
/// with the same, so that its faults are reported as the precision's and not as miscomputes.
CheckResult check_on_device(RuntimeUnderTest& model, const ResultListener& listener);

}  // namespace plumb
