#pragma once

#include <limits>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "quantize/calibration.h"
#include "tensor/cached_tensor.h"

namespace plumb {

struct WeightChoice {
  NumberFormat format;            ///< Float32, if they are not quantized.
  bool is_pinned = false;         ///< The user chose its width.
  std::vector<float> bias_error;  ///< By channel, to be taken from the bias. May be empty.
  float limit = std::numeric_limits<float>::infinity();  ///< Larger weights are clipped.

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
  std::vector<std::vector<float>> weight_peaks;  ///< By layer and output channel.

  /// Rounded weights by layer, width and sum of scales, so that variants share them too.
  std::map<std::tuple<size_t, int, Granularity, double>, CachedTensor> rounded_weights;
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

  /// The place among the tensors of what a layer reads.
  size_t input_of(size_t layer) const;

  /// Sets a tensor's format, and its extent by `method`.
  void choose(size_t tensor, const NumberFormat& format, Calibration method);

  /// Gives a tensor a wider format, in the way that the scheme's target would.
  void widen(size_t tensor, const NumberFormat& format);

  /// Gives a layer's weights another width, with the same granularity of scales.
  void set_weights(size_t layer, const NumberFormat& format);

  void forget_bias_errors();
};

std::shared_ptr<CalibratedGraph> calibrate(Graph graph, const Scheme& scheme, Workspace& workspace);

/// Reuses the statistics for a graph whose changed weights have no effect on the calibration data.
std::shared_ptr<CalibratedGraph> with_weights(const CalibratedGraph& calibrated, Graph graph);

/// The scheme's own choices. Fails on a rule for layers that matches nothing.
IntegerPlan make_integer_plan(std::shared_ptr<CalibratedGraph> source, const Scheme& scheme);

/// The scale and zero point of each tensor, and of each layer's weights or of their channels.
struct PlanParams {
  std::vector<QuantParams> tensors;
  std::vector<std::vector<QuantParams>> weights;
};

PlanParams params_of(const IntegerPlan& plan);

/// The largest magnitude in each slice of a float32 tensor along `axis`.
std::vector<float> peaks_along(const Tensor& weights, size_t axis);

}  // namespace plumb
