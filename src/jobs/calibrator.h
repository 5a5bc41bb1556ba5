#pragma once

#include <memory>
#include <optional>

#include "jobs/job.h"
#include "quantize/saved/calibration_file.h"

namespace plumb::jobs {

/// Quantizes the job's model on its calibration data. If the same data is used for the check, and
/// there is enough of it, every fourth sample is held out of calibration. A saved calibration takes
/// the place of all that; the workspace then has the job's other samples, for a repair to
/// recalibrate on.
class Calibrator {
 public:
  explicit Calibrator(Job& job);

  /// The workspace of the calibration samples.
  Workspace& workspace() { return workspace_; }

  /// Calibrates and tunes, and adds the steps and notes to the report. A note warns if the `judged`
  /// samples, on which the model will be checked, are mostly the calibration samples.
  IntegerPlan quantize(const OpenedSamples* judged = nullptr);

 private:
  SavedCalibration calibrate();

  Job& job_;
  const OpenedSamples& given_;
  std::optional<SavedCalibration> loaded_;
  bool also_judges_;
  Scheme scheme_;
  std::unique_ptr<const Samples> subset_;  ///< Null if all of the given samples calibrate.
  Workspace workspace_;
};

/// The plan of the request's saved calibration, for a job that has no data.
IntegerPlan load_plan(Job& job);

/// The job's model lowered to the request's precision, and calibrated if that is an integer one.
Graph typed_graph(Job& job, const OpenedSamples* judged = nullptr);

/// That model as an engine, for a job that only runs it.
Engine engine_to_run(Job& job);

/// Lowers the graph to a floating-point precision.
Graph with_precision(Graph graph, const PrecisionRequest& precision);

}  // namespace plumb::jobs
