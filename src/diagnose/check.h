#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compare/comparator.h"
#include "compare/finding.h"
#include "compare/layers.h"
#include "compare/outcome.h"

namespace plumb {

struct CheckOptions {
  PrecisionRequest precision;
  std::optional<Graph> reference;  ///< By default, the model itself in float32.
  std::optional<double> min_sqnr_db;
  bool layers = false;

  /// In float32, judge the kernels that plumb's own runs use. Another runtime has no part in those.
  bool as_shipped = true;
};

struct CheckResult {
  DType format = DType::Float32;
  double pass_mark_db = 0;
  Verdict verdict;
  std::vector<Finding> findings;  ///< Worst first; none unless it fails.
  std::vector<std::string> notes;
  std::vector<LayerRow> layers;
  std::vector<Doubt> doubts;  ///< They count only if it does not fail.

  bool fails() const { return !findings.empty() || verdict.score().db < pass_mark_db; }
  Outcome outcome() const { return outcome_of(fails(), doubts); }
};

/// Does `model` survive the precision on the workspace's samples? If not, where and why?
CheckResult check(const Graph& model, Workspace& workspace, const CheckOptions& options);

/// The comparator that `options` call for.
Comparator make_comparator(const Graph& model, Workspace& workspace, const CheckOptions& options);

}  // namespace plumb
