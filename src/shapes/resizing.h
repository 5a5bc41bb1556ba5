#pragma once

// Failures that come from the sizes of the inputs.

#include <optional>
#include <string>
#include <vector>

#include "shapes/mismatch.h"
#include "shapes/wording.h"

namespace plumb::shapes {

/// Other input shapes with which shape inference succeeds, and why the given ones fail.
struct Resizing {
  /// The most specific explanation first.
  enum class Kind {
    WrittenSize,  ///< A node hard-codes a size that should follow the input.
    Strides,      ///< The strides do not divide the input.
    Tied,         ///< A constant's shape, or the layout, requires other input shapes.
    Unexplained,  ///< No reason was found, so the other shapes may fit by chance.
  };

  ShapeWalk fitting;
  Kind kind = Kind::Unexplained;
  Blame blame;
};

/// Whether this axis of this input is dynamic.
bool is_open(const Graph& graph, size_t input, size_t axis);

/// Tries likely input shapes. With `as_declared`, only those that the model's declarations allow.
std::optional<Resizing> find_resizing(const ShapeWalk& failing,
                                      const std::vector<Mismatch>& mismatches, bool as_declared);

/// Of the input shapes that the declarations allow, the walk with those that fail latest. For use
/// when none succeeds.
ShapeWalk furthest_walk(const ShapeWalk& failing);

/// The first of `nodes` that hard-codes a size from `fitting`, and so does not adapt to the input
/// shapes of `other`.
std::optional<Blame> find_written_size(const ShapeWalk& fitting, const ShapeWalk& other,
                                       const std::vector<NodeId>& nodes);

/// Input shapes worth trying, likeliest first.
std::vector<std::vector<Operand>> other_inputs(const ShapeWalk& failing,
                                               const std::vector<Mismatch>& mismatches);

}  // namespace plumb::shapes
