#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "generation/length_probe.h"

namespace plumb {

/// The small part of a decoder that changes its shapes with every token: its masks, and arithmetic
/// on lengths. It is interpreted before each step, so that the rest needs only one plan. What every
/// layer works out for itself is computed once.
class Prelude {
 public:
  /// For `values`, none of which is an activation. Nothing, if they need the shape of one that has
  /// no rule.
  static std::optional<Prelude> of(const LengthProbe& probe, const ValueIds& values);

  /// Gives those values for a step, from the decoder's inputs.
  Tensors run(const Tensors& inputs, StepLengths lengths) const;

 private:
  class Builder;

  /// One of the decoder's inputs, or an activation of which only the shape is read.
  using Source = std::variant<size_t, ShapeRule>;

  Graph graph_;
  std::vector<Source> sources_;  // of its inputs
};

}  // namespace plumb
