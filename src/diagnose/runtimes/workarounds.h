#pragma once

#include "diagnose/runtimes/locate.h"

namespace plumb {

/// A change that computes the same, and that a runtime might get right.
struct Workaround {
  std::string method;
  std::string description;         ///< A sentence.
  std::vector<std::string> nodes;  ///< Those that it rewrites.
  Graph graph;
};

/// Those that apply to the nodes of a fault, the cheapest to run first. None has been tried.
std::vector<Workaround> workarounds_for(const Bisection& bisection, const RuntimeFault& fault);

}  // namespace plumb
