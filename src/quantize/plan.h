#pragma once

#include <limits>
#include <memory>
#include <vector>

#include "quantize/calibration.h"
#include "quantize/weights/layer_weights.h"

namespace plumb {

struct WeightChoice {
  NumberFormat format;            ///< Float32, if they are not quantized.
  bool is_pinned = false;         ///< The user chose its width.
  std::vector<float> bias_error;  ///< By channel, to be taken from the bias. May be empty.
  float limit = std::numeric_limits<float>::infinity();  ///< Larger weights are clipped.

  /// Null for the nearest levels, on scales that clip nothing. It holds only for `format`.
  std::shared_ptr<const CompensatedWeights> compensated;

  // For experiments. What is skipped stays float, but the other scales are as in the whole plan.
  bool is_skipped = false;
  bool has_exact_bias = false;
};

struct TensorChoice {
  NumberFormat format;
  Interval extent;
  bool is_pinned = false;
  bool is_skipped = false;
};

/// A float32 graph, and what was measured in it. Plans that differ only in their choices share it.
struct CalibratedGraph {
  Graph graph;
  Layout layout;
  std::vector<TensorStatistics> statistics;
  std::vector<std::shared_ptr<LayerWeights>> weights;  ///< One for each layer.
};

/// The format of each layer's weights and of each tensor that may be quantized, and the float type
/// of the nodes between them. It is cheap to copy and vary.
struct IntegerPlan {
  std::shared_ptr<CalibratedGraph> source;
  Scheme scheme;
  std::vector<WeightChoice> weights;  ///< One for each of the layout's layers.
  std::vector<TensorChoice> tensors;  ///< One for each of its tensors.
  PrecisionPlan floats;               ///< Empty unless some layers are float16 or bfloat16.

  const Graph& graph() const { return source->graph; }
  const Layout& layout() const { return source->layout; }

  /// The place among the tensors of what a layer reads. kNone for a table.
  size_t input_of(size_t layer) const;

  WeightRule weight_rule(size_t layer) const;

  /// Sets a tensor's format, and its extent by `method`.
  void choose(size_t tensor, const NumberFormat& format, Calibration method);

  /// Gives a tensor a wider format, in the way that the scheme's target would.
  void widen(size_t tensor, const NumberFormat& format);

  /// Gives a layer's weights another width, with the same granularity of scales. Blocks become
  /// channels.
  void set_weights(size_t layer, const NumberFormat& format);

  void forget_bias_errors();
};

std::shared_ptr<CalibratedGraph> calibrate(Graph graph, const Scheme& scheme, Workspace& workspace);

/// The same with a layout that is known, and another watcher of the runs.
std::shared_ptr<CalibratedGraph> calibrate(Graph graph, Layout layout, Workspace& workspace,
                                           TensorWatcher* also);

/// Completes a graph whose statistics are known. It shares with `like`, if that is given, what has
/// been worked out from the weights that both hold.
std::shared_ptr<CalibratedGraph> with_weights(CalibratedGraph measured,
                                              const CalibratedGraph* like = nullptr);

/// The scheme's own choices. Fails on a rule for layers that matches nothing.
IntegerPlan make_integer_plan(std::shared_ptr<CalibratedGraph> source, const Scheme& scheme);

/// The scale and zero point of each tensor, and of each layer's weights, channels or blocks.
struct PlanParams {
  std::vector<QuantParams> tensors;
  std::vector<std::vector<QuantParams>> weights;
};

PlanParams params_of(const IntegerPlan& plan);

}  // namespace plumb
