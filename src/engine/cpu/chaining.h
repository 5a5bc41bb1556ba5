#pragma once

// Which layers run together, as a Chain. The links are first layers, 1x1 and depthwise convolutions
// and max pools, so the wide middle of an inverted bottleneck never leaves the cache. A chain may
// begin with a Concat of a few channels, so that a space-to-depth that is spelled with slices is
// not written out whole.
//
// A squeeze-and-excite needs no pass of its own over the image. The depthwise layer before it sums
// each line as it writes it, and the scaling begins the next chain. A Q/DQ pair between the layer
// and the mean prevents that.

#include <optional>
#include <vector>

#include "engine/cpu/lower.h"
#include "kernels/chain_layout.h"
#include "ops/nn/window.h"

namespace plumb {

/// A group that can be run a few lines at a time.
struct ChainLink {
  /// Those that come first in a chain stand first here, and the integer ones last.
  enum class Kind {
    Formula,  ///< Pointwise steps alone, such as the scaling in a squeeze-and-excite. It comes
              ///< first.
    Planes,  ///< A Concat of a few channels, as in a space-to-depth. It comes first, before a Thin.
    Thin,
    Pointwise,
    Depthwise,
    MaxPool,
    IntegerPointwise,
    IntegerDepthwise,
  };

  Kind kind = Kind::Pointwise;
  Window window;
  LinkShape shape;

  bool comes_first() const { return kind <= Kind::Planes; }
  bool is_integer() const { return kind >= Kind::IntegerPointwise; }
};

std::optional<ChainLink> link_of(Lowering& lowering, const Group& group);

/// Moves each group that should run with its only reader into that reader's `earlier`. A whole
/// chain moves in the same way into a mean over its images. `is_kept` is by term, as in
/// GroupingRules.
std::vector<Group> chain_groups(Lowering& lowering, std::vector<Group> groups,
                                const std::vector<bool>& is_kept);

}  // namespace plumb
