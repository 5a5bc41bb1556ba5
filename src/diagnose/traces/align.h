#pragma once

// Which of the model's tensors each dumped one is.

#include "candidates/dumps/dump.h"
#include "diagnose/traces/values.h"

namespace plumb::traces {

struct Placement {
  size_t dumped = 0;  ///< Its position in the dump.
  ValueId tensor = kNone;
  Tensor values;  ///< Decoded. Only a tensor of the wrong size has another shape than the model's.
  std::string storage;  ///< "uint8, scale 32".
  std::string method;   ///< "name", "values" or "order", and anything odd about its place.
  DType stored = DType::Undefined;
  double step = 0;  ///< What one unit of a stored integer stands for.
  bool is_scale_guessed = false;
  bool is_layout_fitted = false;  ///< It has no shape, and matches in another order of the axes.
  double db = 0;                  ///< How closely it matched.
};

struct AlignmentJob {
  const Graph& graph;  ///< In float32.
  ThreadPool& pool;
  const DumpedTensors& dumped;

  /// What each one's name stands for, or kNone. Those that are inputs or constants are passed over.
  const std::vector<ValueId>& named;
};

/// Runs the graph from the inputs in `reference`, and goes on from each dumped tensor as it is
/// placed. So a tensor is recognized, and its scale found, even if a fault before it has made it
/// quite unlike the reference. The placements are in running order.
std::vector<Placement> align(const AlignmentJob& job, const Values& reference);

/// How closely the first tensor that can be placed follows from these inputs. Nothing, if there is
/// no such tensor.
std::optional<double> first_match_db(const AlignmentJob& job, const Tensors& inputs);

}  // namespace plumb::traces
