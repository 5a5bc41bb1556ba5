#pragma once

#include <memory>

#include "jobs/job.h"

namespace plumb::jobs {

/// Quantizes the job's model on its calibration data. Where that data also judges, and there is
/// enough of it, every fourth sample is kept for judging.
class Calibrator {
 public:
  explicit Calibrator(Job& job);

  /// It holds the samples that calibrate.
  Workspace& workspace() { return workspace_; }

  /// Calibrates and tunes. The report gets the steps and the notes, among them one if the samples
  /// to be `judged` are mostly those that calibrate.
  IntegerPlan quantize(const OpenedSamples* judged = nullptr);

 private:
  Job& job_;
  bool also_judges_;
  const OpenedSamples& given_;
  Scheme scheme_;
  std::unique_ptr<const Samples> not_held_out_;
  Workspace workspace_;
};

/// The job's model at the request's precision, whichever kind that is.
Graph typed_graph(Job& job, const OpenedSamples* judged = nullptr);

/// A float precision.
Graph with_precision(Graph graph, const PrecisionRequest& precision);

}  // namespace plumb::jobs
