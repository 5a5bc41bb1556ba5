#pragma once

#include <optional>

#include "ops/shape_walk.h"
#include "support/error.h"

namespace plumb::shapes {

/// Repeats shape inference with other inputs or with edits. The budget is a number of trials, lower
/// for a larger graph, and not a time, so that a search gives the same answer on every machine.
class Trials {
 public:
  explicit Trials(const ShapeWalk& base)
      : base_(base),
        remaining_(std::max(kLeastTrials, kMostValuesWalked / (base.graph().values().size() + 1))) {
  }

  /// Both return nothing once the budget is spent, or if the shapes exceed the limits.
  std::optional<ShapeWalk> with_inputs(std::vector<Operand> inputs) {
    return attempt(std::move(inputs), base_.edits());
  }

  std::optional<ShapeWalk> with_edits(ShapeEdits edits) {
    edits.insert(base_.edits().begin(), base_.edits().end());
    return attempt(base_.inputs(), std::move(edits));
  }

 private:
  static constexpr size_t kLeastTrials = 16;
  static constexpr size_t kMostValuesWalked = 1'000'000;

  std::optional<ShapeWalk> attempt(std::vector<Operand> inputs, ShapeEdits edits) {
    if (remaining_ == 0) {
      return std::nullopt;
    }
    --remaining_;
    try {
      return ShapeWalk(base_.graph(), std::move(inputs), std::move(edits));
    } catch (const Error&) {
      return std::nullopt;  // The trial's inputs exceed the limits.
    }
  }

  const ShapeWalk& base_;
  size_t remaining_;
};

}  // namespace plumb::shapes
