#include "engine/concat_places.h"

#include "engine/lowering.h"
#include "ops/array/slice.h"

namespace plumb {
namespace {

/// A part of less than a cache line would touch as much memory as the whole does.
constexpr int64_t kFewestChannels = 16;

bool joins_channels(const Trace& trace, const Group& group) {
  const ConcatOp* concat = group.head == nullptr ? nullptr : op_of<ConcatOp>(*group.head);
  if (concat == nullptr) {
    return false;
  }
  const Operand& whole = trace[group.head->outputs[0]];
  return carrier_of(whole.dtype) == DType::Float32 && whole.rank() > 2 &&
         concat->axis(whole.rank()) == 1;
}

}  // namespace

void ConcatPlaces::find(const Trace& trace, const std::vector<Group>& groups) {
  for (const Group& group : groups) {
    if (!joins_channels(trace, group)) {
      continue;
    }
    const Term whole = group.head->outputs[0];
    int64_t first_channel = 0;
    for (const Term part : group.head->inputs) {
      const int64_t channels = trace.shape(part)[1];
      if (channels >= kFewestChannels) {
        places_.try_emplace(part.index, Place{whole, trace.dtype(whole), trace.shape(whole),
                                              first_channel, channels});
      }
      first_channel += channels;
    }
  }
}

std::optional<View> ConcatPlaces::claim(Term part, PlanBuilder& builder) {
  const auto found = places_.find(part.index);
  if (found == places_.end()) {
    return std::nullopt;
  }
  const Place& place = found->second;
  View& buffer = buffers_[place.whole.index];
  if (!buffer) {
    buffer = builder.allocate(place.dtype, place.shape, channels_last(place.shape.size()));
  }
  return buffer.sliced(1, place.first_channel, place.channels);
}

View ConcatPlaces::buffer_of(Term whole) const {
  const auto found = buffers_.find(whole.index);
  return found == buffers_.end() ? View() : found->second;
}

}  // namespace plumb
