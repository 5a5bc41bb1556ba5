#pragma once

#include <memory>

#include "graph/model.h"
#include "quantize/quantizer.h"
#include "report/json_file.h"

namespace plumb {

/// Quantizes a model on its calibration data.
class Calibrator {
 public:
  /// `also_judges` if the job has no other data. Some samples are then kept for judging, if there
  /// are enough. The pool must outlive the calibrator.
  Calibrator(const Graph& model, Scheme scheme, std::shared_ptr<const Samples> samples,
             bool also_judges, ThreadPool& pool, ProgressCallback progress = {});

  /// It holds the samples that calibrate.
  Workspace& workspace() { return workspace_; }

  /// Calibrates and tunes. The report gets "tuning". The model gains notes, among them one if the
  /// samples to be `judged` are mostly those that calibrate.
  Quantized quantize(Model& model, Json& report, const Samples* judged = nullptr);

 private:
  Scheme scheme_;
  bool also_judges_;
  std::shared_ptr<const Samples> given_;
  std::shared_ptr<const Samples> used_;
  Workspace workspace_;
};

}  // namespace plumb
