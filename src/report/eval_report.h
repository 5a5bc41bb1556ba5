#pragma once

#include "compare/accuracy/scorer.h"
#include "report/json_file.h"
#include "report/terminal.h"

namespace plumb {

/// A model's accuracy, and perhaps an engine's beside it.
struct EvalOutcome {
  std::string reference_name;  ///< Such as "float".
  std::string engine_name;     ///< Such as "int8".
  std::optional<AccuracyChange> engine;
};

void print_eval(Terminal& out, const AccuracyScorer& scorer, const EvalOutcome& outcome);
void add_to_json(Json& report, const AccuracyScorer& scorer, const EvalOutcome& outcome);

/// What `fix --max-drop` measured.
struct DropOutcome {
  double max_drop = 0;
  AccuracyChange before;
  std::optional<AccuracyChange> after;
};

void print_drop(Terminal& out, const AccuracyScorer& scorer, const DropOutcome& outcome);
Json to_json(const AccuracyScorer& scorer, const DropOutcome& outcome);

}  // namespace plumb
