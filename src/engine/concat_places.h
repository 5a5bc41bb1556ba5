#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/fusion.h"
#include "engine/plan_builder.h"

namespace plumb {

/// Lets a convolution write its channels straight into the Concat that reads them. The first part
/// to be claimed allocates the Concat's buffer, channels last. Only dense and Winograd convolutions
/// of floats can leave the gaps between pixels that this needs. Other parts are copied, unless they
/// would lie there whole (see PlanBuilder::move_into).
class ConcatPlaces {
 public:
  void find(const Trace& trace, const std::vector<Group>& groups);

  /// The strided view of a Concat's buffer into which `part` may be written. Nothing if no Concat
  /// can take it in place.
  std::optional<View> claim(Term part, PlanBuilder& builder);

  /// The buffer of a Concat's result. Absent unless a part has claimed its place there.
  View buffer_of(Term whole) const;

 private:
  struct Place {
    Term whole;
    DType dtype = DType::Undefined;
    Shape shape;  // of the whole
    int64_t first_channel = 0;
    int64_t channels = 0;
  };

  std::unordered_map<size_t, Place> places_;  // by part
  std::unordered_map<size_t, View> buffers_;  // by whole
};

}  // namespace plumb
