#pragma once

// Pairs tensors that were computed elsewhere with a model's: by name, or else by their values.
//
// - A named tensor is the one of that name (name_index.h). If the activation after it matches
//   better and has no file of its own, the runtime has fused the two. One that is named after a
//   Transpose may hold what enters it (skipped_transposes.h).
// - A nameless one is the tensor of its size whose values it matches.
// - Where a dump is in running order, one that matches nothing is placed by its position and shape.
//
// What cannot be placed is left out, and is reported as unchecked.

#include "align/interpreter.h"
#include "candidates/dumps/dump.h"
#include "candidates/runtime_candidate.h"

namespace plumb {

struct AlignedTensor {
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

  /// What `NameIndex` makes of each one's name, or kNone. Those that are inputs or constants are
  /// passed over.
  const std::vector<ValueId>& named;
};

/// Runs the graph from the inputs in `reference`, and goes on from each dumped tensor as it is
/// placed. So a tensor is recognized, and its scale found, even if a fault before it has made it
/// quite unlike the reference. The result is in running order.
std::vector<AlignedTensor> align(const AlignmentJob& job, const TensorValues& reference);

/// The aligned tensors under their names in the graph.
Recording recording_of(const Graph& graph, const std::vector<AlignedTensor>& aligned);

/// How closely the first tensor that can be placed follows from these inputs. Nothing, if there is
/// no such tensor.
std::optional<double> first_match_db(const AlignmentJob& job, const Tensors& inputs);

}  // namespace plumb
