#pragma once

#include <string>
#include <vector>

#include "compare/verdict.h"

namespace plumb {

/// "logits: NaN in 3 of 8 samples", "y: 54.2 dB on the worst of 8 samples" or, with its answers,
/// "logits: the best class changes on 46% of 100 pictures; 8.3 dB on the median of 100 samples".
std::string summarize(const Verdict& verdict, const Measurement& measurement, bool with_answers);

/// The same for the verdict's worst tensor, or the runtime's failure if it did not run.
std::string summarize(const Verdict& verdict);

/// The verdict's main fact without decibels: "logits has NaN in 3 of 8 samples", "the best class
/// changes on 46% of 100 pictures" or "y has an error of 0.2% on the worst of 8 samples".
std::string gist_of(const Verdict& verdict);

/// The summary of the worst tensor, and of each other that is worth a line. Answers are told once.
/// With `after_gist`, what `gist_of` has said already is left out.
std::vector<std::string> summary_lines(const Verdict& verdict, bool after_gist);

/// What each output was taken for, and what it takes to pass.
std::string describe_rules(const Verdict& verdict, const NumberFormat& format);

}  // namespace plumb
