#pragma once

#include <functional>
#include <memory>
#include <string>

#include "jobs/testbed.h"

namespace plumb::jobs {

/// Scores `reference` on the samples, which the workspace holds, with the request's labels.
std::unique_ptr<AccuracyScorer> open_scorer(const Job& job, const Graph& reference,
                                            const OpenedSamples& samples, Workspace& workspace,
                                            bool needs_labels = false);

/// A summary with only the reference's metrics filled in.
AccuracySummary summarize(const AccuracyScorer& scorer);

/// Whether the request names an engine that differs from its reference.
bool has_engine_to_score(const Job& job);

/// Gives the report the summary, with the scorer's notes and charts.
void report_accuracy(Job& job, const AccuracyScorer& scorer, AccuracySummary accuracy);

/// The accuracy that stands beside a check's verdict, where there are labels. It never changes the
/// verdict, and only options that the user gave can make it an error.
class CheckAccuracy {
 public:
  /// If the user has asked for accuracy, this scores the reference, so that a mistake shows before
  /// a long search. The job and the testbed must outlive it.
  CheckAccuracy(Job& job, Testbed& testbed);

  /// Each is for a model that has been measured.
  void report(const EngineUnderTest& model);
  void report(const RuntimeUnderTest& model);

 private:
  void open();
  void score(const std::function<void(AccuracySummary&)>& add_engine);

  Job& job_;
  Testbed& testbed_;
  std::unique_ptr<AccuracyScorer> scorer_;
};

}  // namespace plumb::jobs
