#pragma once

// Other ways to write a node. Each returns false, having changed nothing, where it does not apply.

#include <span>

#include "diagnose/runtimes/splice.h"

namespace plumb {

struct Equivalent {
  std::string_view method;       ///< For the JSON.
  std::string_view description;  ///< Completes "Wrote it ...".
  bool (*write)(Splice& splice);
};

/// The cheapest to run come first.
std::span<const Equivalent> equivalents();

/// Simpler operators for a softmax, a norm, a Gemm, a compound reduction or an activation.
bool spell_out(Splice& splice);

/// A Resize for a run of reshapes and concats around the node that only repeats pixels.
bool write_as_upsampling(Splice& splice);

}  // namespace plumb
