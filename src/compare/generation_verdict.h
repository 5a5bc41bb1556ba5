#pragma once

// Judges the logits of a generation. Each step counts as one sample of an ordinary verdict, so that
// a fault at one late position is not averaged away. A generation also fails if its logits decline:
// if the median of a window of steps falls under the pass mark, and well under that of the first
// window.

#include <optional>
#include <vector>

#include "candidates/continuations.h"
#include "compare/verdict.h"

namespace plumb {

/// One sequence at one step of a generation.
struct StepRecord {
  StepId id;
  int64_t position = 0;  ///< Of the token that it chooses.
  int64_t expected_token = 0;
  std::optional<int64_t> token;  ///< Absent if the logits have a flaw.
};

/// Steps in a row that are under the pass mark, though the first steps were well above them.
struct Decline {
  size_t record = 0;  ///< The first of them that is under the mark.
  size_t worst = 0;
  double db = 0;  ///< Their median.
  double first_db = 0;
};

/// How a model's logits compare with the reference's at every step of some generations.
struct GenerationVerdict {
  size_t prompts = 0;
  int64_t steps = 0;
  Verdict verdict;  ///< Its samples are the records.
  std::vector<StepRecord> records;

  /// A few late steps may be ruined while the whole keeps its agreement, and a greedy generation
  /// often repeats itself so surely that no token shows it.
  std::optional<Decline> decline;

  bool passes() const { return verdict.passes() && !decline; }

  /// The earliest at which another token is chosen, or none is. Null if all are the reference's.
  const StepRecord* first_difference() const;

  /// The step that shows a failure best.
  StepId failing_step() const;
};

GenerationVerdict compare_generations(const Continuations& continuations,
                                      const StepLogits& expected, const StepLogits& actual,
                                      const Tolerance& tolerance, const Workspace& workspace);

}  // namespace plumb
