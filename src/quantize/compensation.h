#pragma once

// Error-compensated rounding of weights, after GPTQ (Frantar et al., 2022). The terms are rounded
// one after another. Each one's error is passed on to those not yet rounded, in the proportions
// that best cancel it in the layer's result, given how their inputs vary together.

#include <optional>
#include <span>

#include "quantize/input_moments.h"
#include "quantize/plan.h"

namespace plumb {

/// A layer's inputs as the plan's graph has them.
struct LayerInputs {
  const InputMoments* moments = nullptr;  ///< Null if they are not known.
  std::span<const float> factors;         ///< By which its channels were multiplied since, if any.
};

/// Searches the scales of the plan's layers, and rounds their weights with compensation. A layer
/// whose inputs are not known gets searched scales alone.
void compensate_weights(IntegerPlan& plan, std::span<const LayerInputs> inputs,
                        const Workspace& workspace);

}  // namespace plumb
