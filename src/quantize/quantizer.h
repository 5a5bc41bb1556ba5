#pragma once

#include <string>
#include <vector>

#include "compare/comparator.h"
#include "quantize/plan.h"

namespace plumb {

/// One adjustment that was tried.
struct TuningStep {
  std::string name;
  double gain_db = 0;  ///< On the outputs, averaged over calibration samples.
  bool is_kept = false;
};

struct Quantized {
  IntegerPlan plan;
  std::vector<TuningStep> steps;
  std::vector<std::string> notes;
};

/// Calibrates `model` on the workspace's samples and, unless the scheme forbids it, tunes it. Each
/// adjustment is measured, and undone unless it helps. Fails if the model is already quantized, or
/// has nothing that could be.
Quantized quantize(const Graph& model, const Scheme& scheme, Workspace& workspace);

/// The mean over samples of each sample's worst SQNR. It varies less than the median, and so is
/// better for comparing similar plans.
double mean_db(const Verdict& verdict);

}  // namespace plumb
