#pragma once

// What can be known of a tensor while some of the model's sizes are open. Everything stated here
// holds for every input that the model accepts.

#include <limits>
#include <optional>
#include <vector>

#include "graph/op.h"

namespace plumb {

/// A size that is not known.
inline constexpr int64_t kOpen = -1;

/// An element that is not known.
inline constexpr int64_t kUnknown = std::numeric_limits<int64_t>::min();

/// Encodes an unknown element that is known to equal the first dimension of `value`.
constexpr int64_t batch_of(size_t value) {
  return kUnknown + kMaxElements + static_cast<int64_t>(value);
}

constexpr bool is_unknown(int64_t element) {
  return element < kUnknown / 2;
}

struct Facts {
  DType dtype = DType::Undefined;
  std::optional<Shape> shape;  ///< Absent if the rank is unknown. Sizes may be kOpen.
  Tensor constant;
  Tensor partial;  ///< For a few integers, such as a shape's: as int64, some of them unknown.

  bool has_fixed_shape() const;

  /// The size of an axis, which may count from the end; or kOpen.
  int64_t size(int64_t axis) const;
};

Facts facts_of(const Tensor& constant);

/// The facts of an operator's results. Results of constant inputs are computed, unless much larger
/// than those. Mismatched inputs give few facts, and the error is left for the run to report.
std::vector<Facts> infer_facts(const OpPtr& op, const std::vector<Facts>& inputs);

/// The same past an unsupported node, where types are unknown and only ranks can be followed.
std::vector<Facts> infer_ranks(const OpPtr& op, const std::vector<Facts>& inputs);

}  // namespace plumb
