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

/// The mean, over the samples, of each one's worst ratio. It is steadier than a median, and so
/// better for telling two similar plans apart.
double mean_db(const Verdict& verdict);

}  // namespace plumb
