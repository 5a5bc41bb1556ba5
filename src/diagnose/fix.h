#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnose/check.h"
#include "diagnose/remedies/repair.h"

namespace plumb {

/// How far above the pass mark `fix` aims, so that other data and other runtimes pass too.
inline constexpr double kAimAboveMarkDb = 10;

struct FixResult {
  DType format = DType::Float32;
  double pass_mark_db = 0;
  Verdict before;

  /// The typed graph, verified on every sample. Absent if no repair was found.
  std::optional<Graph> graph;
  std::optional<Graph> edited;  ///< What `graph` was lowered from, with its constants changed.
  Verdict after;
  std::vector<Change> changes;
  size_t held_out = 0;  ///< Samples that the search never saw.

  std::vector<std::string> float32_nodes;
  size_t node_count = 0;
  std::optional<double> float32_mac_share;  ///< Absent for a model without multiply-accumulates.
  std::optional<double> headroom;           ///< That of the tightest tensor; absent if ample.

  std::vector<Finding> findings;  ///< Without a repair, what stands in the way.
  std::vector<std::string> notes;
  std::vector<Doubt> doubts;

  Outcome outcome() const { return outcome_of(!graph, doubts); }
};

/// The cheapest repair found for `model` at the precision of `options`.
FixResult fix(const Graph& model, Workspace& workspace, const CheckOptions& options,
              const RepairOptions& repair_options);

}  // namespace plumb
