#pragma once

#include <string>

#include "diagnose/check_result.h"

namespace plumb {

/// The sentence that follows PASS, FAIL or INCONCLUSIVE. It is for readers who do not think in
/// decibels: "In float16, the best class changes on 9 of 12 samples."
std::string headline_of(const CheckResult& result);

/// Whether that sentence gives the figure of `result.verdict`, and not another reason.
bool headline_tells_verdict(const CheckResult& result);

}  // namespace plumb
