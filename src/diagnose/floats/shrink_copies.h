#pragma once

#include <optional>

#include "diagnose/floats/layer_kinds.h"
#include "diagnose/search.h"

namespace plumb {

/// What is left of some wide layers once whole kinds of them have been tried.
struct ShrunkCopies {
  /// Kinds of which every layer that was tried alone is needed, so that all are taken to be.
  LayerSet repeated;
  LayerSet others;  ///< Yet to be minimized.
  double db = 0;    ///< With both.
};

/// Drops the kinds of layer that the goal does not need, with a number of trials that does not grow
/// with the copies. `db` is the score with all `layers`. Nothing, unless one kind has very many.
std::optional<ShrunkCopies> shrink_copies(const LayerKinds& kinds, const LayerSet& layers,
                                          double db, const Minimization& search);

/// Neighbouring groups joined, if there are very many, so that minimizing starts by halving.
std::vector<LayerSet> bundled(std::vector<LayerSet> groups);

}  // namespace plumb
