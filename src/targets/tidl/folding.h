#pragma once

// foldPreBnConv2D: TIDL folds a normalization into the convolution that follows it. The convolution
// then pads with zeros what has not been normalized, and so its border changes.

#include "quantize/plan.h"
#include "targets/tidl/settings.h"

namespace plumb::tidl {

/// A fold that changes a convolution's border.
struct BorderFold {
  std::string convolution;
  std::vector<std::string> folded;  ///< Nodes, or keys of the config.
  bool reads_input = false;

  /// What the padding becomes, in the model's terms, in the channel where it is farthest from zero.
  double padding = 0;
};

struct Folded {
  Graph graph;
  std::vector<BorderFold> borders;
};

/// The float graph that TIDL would quantize, with the same inputs. A fold that pads with the mean
/// is exact, and is left unmade. With `only`, just that convolution's fold is made.
Folded fold_normalizations(const Graph& graph, const Settings& settings,
                           const std::optional<std::string>& only = {});

/// Whether a tensor is the 8-bit pixels that the device is fed, whose scale is 1.
bool holds_pixels(const IntegerPlan& plan, size_t tensor);

/// Keeps an input float if the device never has it, because its normalization was folded.
void spare_folded_inputs(IntegerPlan& plan);

}  // namespace plumb::tidl
