#pragma once

#include "buffers/search.h"
#include "compare/finding.h"

namespace plumb::buffers {

/// The names that messages use for the two tensors.
struct Parties {
  std::string expected = "EXPECTED";
  std::string actual = "ACTUAL";
};

/// One finding for each conversion that the explanation needs, in the order in which to undo them.
std::vector<Finding> describe_conversions(const Target& target, const Explanation& explanation,
                                          const Parties& parties = {});

/// "NHWC", "NC/4HW4" or "axes 0, 2, 1".
std::string name_layout(const Frame& frame, const Arrangement& arrangement);

/// "[0, 2, 17, 5]", an index of the tensor as the user knows it.
std::string describe_index(const Shape& shape, int64_t position);

}  // namespace plumb::buffers
