#pragma once

// From the tensors of one recorded sample to the nodes at fault.

#include "compare/finding.h"
#include "diagnose/runtimes/replay.h"
#include "diagnose/traces/align.h"

namespace plumb::traces {

/// What a run is held to.
struct Standard {
  DType format = DType::Float32;
  int weight_bits = 8;  ///< For an integer format.
  double pass_mark_db = 0;
  double tf32_db = 0;  ///< How much lower several layers together may be, in a run that uses TF32.
};

struct RecordedRun {
  Tensors inputs;
  std::vector<Placement> placements;  ///< Of computed tensors, in running order.
  const Values& reference;
  bool has_wrong_outputs = false;
  bool is_from_tidl = false;
};

struct Blamed {
  std::vector<Finding> findings;
  std::vector<std::string> notes;
  std::map<std::string, double> local_db;  ///< By tensor, for those that could be judged.
};

class FaultLocator {
 public:
  /// `typed` is the model, and `wide` the same in float32, to which the placements refer. It and
  /// the workspace must outlive the blamer.
  FaultLocator(const Graph& typed, const Graph& wide, Workspace& workspace,
               const Standard& standard);

  Blamed blame(const RecordedRun& run) const;

 private:
  class Bisection;

  const Graph& wide_;
  Standard standard_;
  Replayer replayer_;
  std::optional<Replayer> with_rounded_weights_;
};

}  // namespace plumb::traces
