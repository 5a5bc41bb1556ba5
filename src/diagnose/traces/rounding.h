#pragma once

// In a quantized run every layer has an error. This tells how much of it quantizing accounts for.

#include "compare/finding.h"
#include "diagnose/runtimes/replay.h"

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

/// The graph with each layer's weights rounded to `bits`, on one scale: the crudest that devices
/// do.
Graph round_weights(const Graph& graph, int bits);

/// The finding for the largest part of a local error that is no miscomputation.
Finding describe_rounding(const Node& node, const LocalError& error, const ErrorParts& parts);

}  // namespace plumb::traces
