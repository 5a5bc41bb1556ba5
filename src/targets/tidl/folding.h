#pragma once

// foldPreBnConv2D: TIDL folds a normalization into the convolution that follows it. Zero padding is
// then applied before normalizing and not after, which changes the output's border.
//
// The error is there at any number of bits. The cure is a setting of 0, or of 2 with
// inDataPadInTIDL = 1. Under either, a padded convolution is rehearsed unfolded, with a rounded
// input.

#include "quantize/plan.h"
#include "targets/tidl/settings.h"

namespace plumb::tidl {

/// A fold that changes a convolution's border.
struct BorderFold {
  std::string convolution;
  std::vector<std::string> folded;  ///< Nodes, or keys of the config.
  bool reads_input = false;

  /// The normalized value that the padding now stands for, in the channel where it is farthest from
  /// zero.
  double padding = 0;
};

struct Folded {
  Graph graph;
  std::vector<BorderFold> borders;
};

/// The float graph that TIDL would quantize, with the same inputs. A fold that pads with the mean
/// changes no result, and is skipped. With `only`, just that convolution is folded.
Folded fold_normalizations(const Graph& graph, const Settings& settings,
                           const std::optional<std::string>& only = {});

/// Whether a tensor is the 8-bit pixels that the device is fed, whose scale is 1.
bool holds_pixels(const IntegerPlan& plan, size_t tensor);

/// Leaves an input unquantized if its normalization was folded, since the device then never holds
/// the normalized tensor.
void spare_folded_inputs(IntegerPlan& plan);

}  // namespace plumb::tidl
