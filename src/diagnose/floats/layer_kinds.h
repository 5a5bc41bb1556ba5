#pragma once

// A trial runs the whole model, so a trial for each block of a deep one takes quadratic time. Where
// a fault recurs in very many blocks, searches try one of each kind instead.
//
// Whole kinds of layer are then narrowed first, and if each of a few layers spread over a kind is
// needed, all are taken to be (shrink_copies.h). Of regions that have the same kinds of layer, only
// one is confirmed. Its finding lists the others as untried, and a repair still gives each its own
// remedy (alike_regions.h).

#include <vector>

#include "precision/mixed_model.h"

namespace plumb {

/// Up to this many copies of a block are each tried on their own.
inline constexpr size_t kMostCopiesTriedSingly = 64;

/// Even in a model with more regions than that, up to this many that are alike are each tried.
inline constexpr size_t kFewCopies = 8;

/// Numbers layers so that those in the same place in copies of a block have the same number.
class LayerKinds {
 public:
  LayerKinds() = default;

  /// Layers of one kind have the same operator, and so have the layers around them. They are also
  /// alike in whether they touch values that are too large, and values that are too small.
  LayerKinds(const MixedModel& model, const LayerSet& large, const LayerSet& small);

  /// The places among `groups` of those that have the same kinds of layer in the same order. Each
  /// list is in order, and so are their first members.
  std::vector<std::vector<size_t>> sort_out(const std::vector<LayerSet>& groups) const;

  /// `layers`, split by kind.
  std::vector<LayerSet> split(const LayerSet& layers) const;

 private:
  size_t kind_of(size_t layer) const { return layer < kinds_.size() ? kinds_[layer] : layer; }

  std::vector<size_t> kinds_;  // if it is empty, each layer is a kind of its own
};

/// Up to `count` of the items, evenly spaced from the first to the last.
std::vector<size_t> spread_over(const std::vector<size_t>& items, size_t count);

}  // namespace plumb
