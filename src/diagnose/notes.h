#pragma once

// What a user should know about a verdict, short of a finding. Each function adds to `notes` only
// if there is something to say.

#include <string>
#include <vector>

#include "compare/range_statistics.h"
#include "compare/verdict.h"
#include "precision/mixed_model.h"

namespace plumb {

using Notes = std::vector<std::string>;

void note_near_overflow(const MixedModel& model, const RangeStatistics& narrow_run, Notes& notes);
void note_scarce_data(const Samples& samples, Notes& notes);

void note_unchecked_outputs(const Verdict& verdict, Notes& notes);

/// All that the verdict does not cover.
void note_unchecked(const MixedModel& model, const Verdict& verdict, bool has_reference,
                    Notes& notes);

}  // namespace plumb
