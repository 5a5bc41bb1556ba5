#include "api/public_report.h"

#include <algorithm>
#include <cmath>

namespace plumb::api {

v1::Report public_report(const JobOutcome& outcome, const Transcript& transcript, Json json) {
  const double db = outcome.sqnr_db.value_or(HUGE_VAL);
  v1::Report report{.passed = outcome.verdict == Outcome::Pass,
                    .sqnr_db = std::isfinite(db) ? db : std::nan(""),
                    .verdict = static_cast<v1::Outcome>(outcome.verdict)};
  for (const Doubt& doubt : outcome.doubts) {
    report.doubts.push_back({std::string(name_of(doubt.kind)), doubt.message, doubt.remedy});
  }
  for (const Finding& finding : outcome.findings) {
    report.findings.push_back({std::string(name_of(finding.cause)), finding.node, finding.message,
                               finding.remedy, finding.nodes});
  }
  Terminal out = transcript.terminal();
  for (const std::string& note : outcome.notes) {
    if (std::count(report.notes.begin(), report.notes.end(), note) == 0) {
      report.notes.push_back(note);
      out.note(note);
    }
  }
  json["notes"] = report.notes;
  report.text = transcript.text();
  report.json = json.dump();
  return report;
}

}  // namespace plumb::api
