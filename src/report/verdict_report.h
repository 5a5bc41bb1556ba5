#pragma once

#include <string>

#include "compare/verdict.h"
#include "support/json.h"

namespace plumb {

/// "logits: NaN in 3 of 8 samples", or "logits: 54.2 dB on the worst of 8 samples".
std::string summarize(const Measurement& measurement);

/// The same for the verdict's worst tensor, or the runtime's failure if it did not run.
std::string summarize(const Verdict& verdict);

/// The SQNR that decides the verdict, and an entry for each tensor or part that was compared.
Json to_json(const Verdict& verdict);

}  // namespace plumb
