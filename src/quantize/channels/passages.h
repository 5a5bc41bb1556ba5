#pragma once

// How a node can come to give a result whose channels are multiplied by positive factors.

#include <functional>
#include <optional>
#include <vector>

#include "ops/shape_walk.h"

namespace plumb {

struct Passage {
  /// `count` channels of an input have the factors of as many of the result's.
  struct Carried {
    size_t input = 0;
    size_t axis = 0;
    int64_t count = 0;
    int64_t first_in_result = 0;
    int64_t first_in_input = 0;

    bool operator==(const Carried&) const = default;
  };

  /// A constant input that is multiplied by the factors, laid along one of its axes.
  struct Folded {
    size_t input = 0;
    size_t axes_after = 0;
    bool divides = false;

    bool operator==(const Folded&) const = default;
  };

  bool operator==(const Passage&) const = default;

  std::vector<Carried> carried;  ///< Empty if the constants absorb the factors.
  std::vector<Folded> folded;
  bool is_bound = false;  ///< A Clip from zero, whose upper bound must follow the factors.
};

/// For the channels along `axis` of a computed value. Nothing, if its producer cannot be made to
/// give that. Where either operand of a product could carry the factors, `is_preferred` chooses,
/// and else the smaller one does.
std::optional<Passage> find_passage(const ShapeWalk& shapes, ValueId id, size_t axis,
                                    const std::function<bool(ValueId)>& is_preferred);

}  // namespace plumb
