#pragma once

#include <string>

#include "compare/verdict.h"
#include "support/json.h"

namespace plumb {

/// "logits: NaN in 3 of 8 samples", or "logits: 54.2 dB on the worst of 8 samples".
std::string summarize(const Measurement& measurement);

/// The same for the verdict's worst tensor, or what the runtime did in place of running.
std::string summarize(const Verdict& verdict);

/// The ratio that counts, and an entry for each tensor or part that was compared.
Json to_json(const Verdict& verdict);

}  // namespace plumb
