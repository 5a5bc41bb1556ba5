#pragma once

// What a user should know about a verdict, short of a finding. Each function adds to `notes` only
// if there is something to say.

#include <string>
#include <vector>

#include "compare/verdict.h"
#include "diagnose/floats/overflow_margin.h"
#include "precision/mixed_model.h"

namespace plumb {

void note_near_overflow(const MixedModel& model, const std::vector<Headroom>& tight,
                        std::vector<std::string>& notes);
void note_scarce_data(const Samples& samples, std::vector<std::string>& notes);

void note_unchecked_outputs(const Verdict& verdict, std::vector<std::string>& notes);

/// What the types of the model and of its reference leave unchecked.
void note_typing(const MixedModel& model, bool has_reference, bool is_on_device,
                 std::vector<std::string>& notes);

}  // namespace plumb
