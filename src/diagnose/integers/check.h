#pragma once

#include "compare/range_statistics.h"
#include "diagnose/check.h"
#include "diagnose/integers/sensitivity.h"
#include "quantize/quantizer.h"

namespace plumb {

/// In integer formats some samples always fare worse than the rest, so the pass mark applies to the
/// median one, unless another is ruined.
struct IntegerCheck {
  CheckResult result;
  std::string precision;  ///< Such as "int8".

  /// Worst first. Measured if it fails, or if layers were asked for.
  std::vector<Effect> effects;
};

/// Checks what `quantize` made of `model`.
IntegerCheck check_planned(const Graph& model, const IntegerPlan& plan, Workspace& workspace,
                           const CheckOptions& options);

/// Checks a model that arrives quantized. Without a reference, it is compared with itself less the
/// rounding of its tensors.
IntegerCheck check_stored(const Graph& model, Workspace& workspace, const CheckOptions& options);

/// What the layers of a model that arrives quantized are compared with.
Graph without_rounding(const Graph& model, Workspace& workspace, const CheckOptions& options);

/// The rows of the nodes that both graphs have. Integer layers are run literally, so that each of
/// their nodes has a result.
std::vector<LayerRow> compare_layers(const Graph& integer, const Graph& real, Workspace& workspace);

/// The ranges against which causes are tested, on the first few samples and the `worst_sample` one.
RangeStatistics measure_ranges(const Graph& graph, Workspace& workspace, size_t worst_sample = 0);

Comparator integer_comparator(Workspace& workspace, const Graph& reference, Statistic statistic);

}  // namespace plumb
