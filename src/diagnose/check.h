#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnose/finding.h"
#include "diagnose/layer_table.h"
#include "diagnose/verdict/judge.h"

namespace plumb {

struct CheckOptions {
  PrecisionRequest precision;
  std::optional<Graph> reference;  ///< By default, the model itself in float32.
  std::optional<double> min_sqnr_db;
  bool layers = false;
};

struct CheckResult {
  DType format = DType::Float32;
  double pass_mark_db = 0;
  Verdict verdict;
  std::vector<Finding> findings;  ///< Worst first; none if it passes.
  std::vector<std::string> notes;
  std::vector<LayerRow> layers;

  bool passes() const { return findings.empty() && verdict.score().db >= pass_mark_db; }
};

/// Does `model` survive the precision on the laboratory's samples? If not, where and why?
CheckResult check(const Graph& model, Laboratory& laboratory, const CheckOptions& options);

/// The judge that `options` call for.
Judge make_judge(const Graph& model, Laboratory& laboratory, const CheckOptions& options);

}  // namespace plumb
