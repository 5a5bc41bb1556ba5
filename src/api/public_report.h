#pragma once

#include <plumb/v1/diagnose.h>

#include <string>
#include <vector>

#include "api/transcript.h"
#include "compare/finding.h"
#include "compare/outcome.h"
#include "report/json_file.h"

namespace plumb::api {

/// How a job ended.
struct JobOutcome {
  Outcome verdict = Outcome::Fail;
  std::optional<double> sqnr_db;  ///< Reported as NaN unless it is finite.
  std::vector<Finding> findings;
  std::vector<std::string> notes;
  std::vector<Doubt> doubts;
};

/// Ends the job's transcript and JSON with the notes, each once, and hands everything over.
v1::Report public_report(const JobOutcome& outcome, const Transcript& transcript, Json json);

}  // namespace plumb::api
