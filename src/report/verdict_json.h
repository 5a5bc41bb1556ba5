#pragma once

#include "compare/verdict.h"
#include "support/json.h"

namespace plumb {

/// The SQNR that decides the verdict, and an entry for each tensor or part that was compared.
Json to_json(const Verdict& verdict);

}  // namespace plumb
