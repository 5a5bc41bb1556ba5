#pragma once

// Failures that come from the sizes of the inputs.

#include <optional>
#include <string>
#include <vector>

#include "shapes/mismatch.h"
#include "shapes/wording.h"

namespace plumb::shapes {

/// Other input shapes, with which everything fits.
struct Resizing {
  /// The most telling first.
  enum class Kind {
    WrittenSize,  ///< A node holds, as a number, a size that should follow the input.
    Strides,      ///< The strides do not divide the input.
    Tied,         ///< A constant, or the order of the axes, is made for other inputs.
    Unexplained,  ///< Nothing shows why, so they may fit by chance.
  };

  ShapeWalk fitting;
  Kind kind = Kind::Unexplained;
  Blame blame;
};

/// Whether the model leaves this axis of this input open.
bool is_open(const Graph& graph, size_t input, size_t axis);

/// Searches the likely input shapes, perhaps only those that the model's declarations allow.
std::optional<Resizing> find_resizing(const ShapeWalk& failing,
                                      const std::vector<Mismatch>& mismatches, bool as_declared);

/// Where no input that the declarations allow fits, the walk with the one that comes nearest.
ShapeWalk furthest_walk(const ShapeWalk& failing);

/// The first of `nodes` that holds one of the sizes of `fitting` as a number, and so does not
/// follow the inputs of `other`.
std::optional<Blame> find_written_size(const ShapeWalk& fitting, const ShapeWalk& other,
                                       const std::vector<NodeId>& nodes);

/// Input shapes worth trying, likeliest first.
std::vector<std::vector<Operand>> other_inputs(const ShapeWalk& failing,
                                               const std::vector<Mismatch>& mismatches);

}  // namespace plumb::shapes
