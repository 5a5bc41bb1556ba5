#pragma once

// Error-compensated rounding of weights, after GPTQ (Frantar et al., 2022). The terms are rounded
// one after another. Each one's error is passed on to those not yet rounded, in the proportions
// that best cancel it in the layer's result, given how their inputs vary together.

#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "quantize/plan.h"
#include "quantize/weights/input_moments.h"
#include "support/cached.h"

namespace plumb {

/// A layer's inputs as the plan's graph has them.
struct LayerInputs {
  const InputMoments* moments = nullptr;  ///< Null if they are not known.
  std::span<const float> factors;         ///< By which its channels were multiplied since, if any.
};

/// Compensates one plan after another, and repeats no work for a layer that is as it was in an
/// earlier one.
class WeightCompensation {
 public:
  /// Searches the scales of the plan's layers, and rounds their weights with compensation. A layer
  /// whose inputs are not known gets searched scales alone.
  void apply(IntegerPlan& plan, std::span<const LayerInputs> inputs, const Workspace& workspace);

 private:
  /// A layer, its weights' fingerprint, the factors on its inputs, and the weights' bits and
  /// scales.
  using Key = std::tuple<size_t, uint64_t, std::vector<float>, int, Granularity>;

  std::map<Key, Cached<const CompensatedWeights>> known_;
};

}  // namespace plumb
