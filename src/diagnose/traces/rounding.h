#pragma once

// In a quantized run every layer has an error. This tells how much of it quantizing accounts for.

#include "compare/replay.h"
#include "diagnose/integers/suspect.h"

namespace plumb::traces {

/// Power-of-two scales and rounded biases may cost this much more than the weights alone.
inline constexpr double kCruderWeightsDb = 10;

/// One tensor's local error, taken apart. Each ratio is what that part alone would leave.
struct ErrorParts {
  double step = 0;
  double least = 0;  ///< The range of the recorded values.
  double most = 0;
  double clipped_share = 0;
  double clipping_db = kExactDb;
  double rounding_db = kExactDb;
  double rest_db = kExactDb;     ///< Beyond clipping and one step.
  double weights_db = kExactDb;  ///< What rounding the weights could add to the rest.
};

/// `step` is 0 for a tensor that was not rounded. `with_rounded_weights` is the expected value from
/// the graph of `round_weights`, and may be absent.
ErrorParts take_apart(const LocalError& error, double step, const Tensor& with_rounded_weights);

/// The largest weight in each output channel. Empty for a node without float32 weights.
std::vector<float> weight_peaks(const Graph& graph, const Node& node);

/// The graph with each layer's weights rounded to `bits`.
Graph round_weights(const Graph& graph, int bits, Granularity scales);

/// A recorded tensor of a quantized run, with what the cause rules need for their experiments.
struct RoundedTensor {
  struct Layer {
    const Node* node = nullptr;
    std::vector<float> weight_peaks;
  };

  Quantizer quantizer;
  int weight_bits = 8;
  std::vector<Suspect::Part> joined;  ///< The inputs of the Concat or Add that gives it.
  std::vector<Layer> layers;          ///< The nodes since the recorded tensors before it.

  /// Its values from the graph of `round_weights`.
  std::function<Tensor(Granularity)> with_rounded_weights;
  /// The outputs' score if it had these values and nothing else were wrong. Nothing, if they
  /// cannot be scored.
  std::function<std::optional<double>(const Tensor&)> outputs_db;
};

/// The finding for the largest part of a local error that is no miscomputation.
Finding explain_rounding(const RoundedTensor& tensor, const LocalError& error,
                         const ErrorParts& parts);

}  // namespace plumb::traces
