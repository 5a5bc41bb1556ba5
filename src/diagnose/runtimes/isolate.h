#pragma once

// Narrowing a fault down in few builds.

#include <functional>
#include <optional>

#include "diagnose/runtimes/bisection.h"

namespace plumb {

/// The last step of the shortest prefix of `within` that is bad. All of `within` is known to be.
NodeId first_bad_step(const Piece& within, const std::function<bool(const Piece&)>& is_bad);

/// Each step that is dropped costs a build, so a check prunes only a small piece.
inline constexpr size_t kMostPrunedSteps = 6;

struct FailingCut {
  NodeId last = kNone;  ///< The step whose result shows the fault.
  Piece piece;          ///< `last`, and the earlier steps that are needed to reproduce the fault.
  Trial trial;
};

/// Grows a piece backwards from `last`, inside `within`, until the symptom shows, and then drops
/// what it can. Steps are dropped one by one only from a piece of at most `most_pruned`. Nothing,
/// if the symptom never shows.
std::optional<FailingCut> isolate(const Bisection& bisection, NodeId last, const Piece& within,
                                  const Symptom& symptom, size_t most_pruned);

}  // namespace plumb
