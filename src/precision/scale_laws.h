#pragma once

// How each operator's result scales when its inputs are multiplied by powers of two. A tensor's
// exponent is the power of two by which it has been multiplied; a law gives the linear equations
// that the exponents must satisfy for the node to compute the same, up to its result's scale.

#include <vector>

#include "graph/graph.h"

namespace plumb {

/// One of a node's inputs or outputs, with a coefficient.
struct ScaleTerm {
  bool is_output = false;
  size_t position = 0;
  double weight = 1;
};

/// The weighted sum of these exponents must be zero.
using ScaleEquation = std::vector<ScaleTerm>;

struct ScaleLaw {
  /// They cover every float input and output whose exponent is not free.
  std::vector<ScaleEquation> equations;

  /// Float attributes that scale with the first input: each by `degree` times its exponent.
  /// `fallback` is the attribute's default.
  struct Attribute {
    const char* name;
    int degree;
    float fallback;
  };
  std::vector<Attribute> attributes;
};

/// The law of a node. One about which nothing is known allows no exponent but zero.
ScaleLaw scale_law(const Graph& graph, const Node& node);

}  // namespace plumb
