#pragma once

#include <string>

#include "compare/generation_verdict.h"
#include "support/json.h"

namespace plumb {

/// A few sentences on the agreement, the divergence and the first step that differs.
std::string summarize(const GenerationVerdict& generation);

/// Its main fact: "3 of 96 tokens are the reference's".
std::string gist_of(const GenerationVerdict& generation);

Json to_json(const GenerationVerdict& generation);

}  // namespace plumb
