#pragma once

// Narrowing a fault down in few builds.

#include <functional>
#include <optional>

#include "diagnose/foreign/inquiry.h"

namespace plumb {

/// The last step of the shortest prefix of `within` that is bad. All of `within` is known to be.
NodeId bisect(const Piece& within, const std::function<bool(const Piece&)>& is_bad);

struct Culprit {
  NodeId last = kNone;  ///< The step whose result shows the fault.
  Piece piece;          ///< That, and the steps before it without which the fault goes away.
  Trial trial;
};

/// Grows a piece backwards from `last`, inside `within`, until the symptom shows, and then drops
/// what it can. Steps are dropped one by one only from a piece of at most `most_pruned`. Nothing,
/// if the symptom never shows.
std::optional<Culprit> isolate(const Inquiry& inquiry, NodeId last, const Piece& within,
                               const Symptom& symptom, size_t most_pruned);

}  // namespace plumb
