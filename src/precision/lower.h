#pragma once

// Precision is types in the graph, and no option of the engine. A narrow node reads rounded inputs
// and constants, computes in float32 or in half arithmetic, and rounds its result. These keep their
// types under any plan: the graph's inputs and outputs, float64 nodes, inputs that ONNX wants in
// float32, such as Resize's scales, operators that ONNX has only in float32, and the nodes of
// index_arithmetic.h.

#include <map>
#include <tuple>

#include "graph/graph.h"
#include "precision/plan.h"

namespace plumb {

class ThreadPool;

/// Converts each constant once. Graphs lowered with the same converter share their weights, and so
/// can the engines that run them.
class ConstantConverter {
 public:
  Tensor convert(const Tensor& constant, DType type);

  /// Converts the layers' weights to the types that the plan gives them, on all threads, so that
  /// the first lowering finds them ready. It does nothing once any constant has been converted.
  void convert_ahead(const Graph& graph, const PrecisionPlan& plan, ThreadPool& pool);

  /// Drops the conversions of constants that have been freed, such as those of a rejected repair.
  void drop_dead();

 private:
  struct Entry;

  std::map<std::tuple<const std::byte*, int64_t, DType>, std::shared_ptr<const Entry>> entries_;
};

/// Writes a plan into the graph, as tensor types and Cast nodes. Inputs and outputs keep their
/// types, constants are rounded and never clamped, and a tensor that passes between two nodes of
/// one type is never cast. The model's `deliberate_roundings` stay.
Graph lower(const Graph& graph, const PrecisionPlan& plan, ConstantConverter& constants);
Graph lower(const Graph& graph, const PrecisionPlan& plan);

/// The graph with float32 in place of every narrow float, its inputs and outputs included,
/// except in its `deliberate_roundings`.
Graph widen(const Graph& graph, ConstantConverter& constants);

}  // namespace plumb
