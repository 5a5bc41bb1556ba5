#include "align/recognize.h"

#include <algorithm>

#include "graph/data_flow.h"
#include "measure/discrepancy.h"

namespace plumb::pairing {
namespace {

/// Whether a quantizer has scaled a tensor's channels: the factors explain it clearly, or go both
/// ways, which those of a layer with wrongly scaled weights do not.
bool is_balanced(const Counterpart& match) {
  if (!match.scales) {
    return false;
  }
  const auto [least, most] = std::ranges::minmax(match.scales.values<float>());
  return least < most && (match.db >= kClearlySoundDb || (least < 1 && most > 1));
}

/// Factors that are computed from the data would hold for this sample only.
bool may_be_equalized(const PartialAlignment& state, ValueId id) {
  const std::vector<NodeId> nodes = state.span_before(id).nodes;
  return std::none_of(nodes.begin(), nodes.end(), [&](NodeId each) {
    const Node& node = state.graph().node(each);
    return node.op->is("DynamicQuantizeLinear") ||
           (node.op->is_any({"Mul", "Div"}) && node.inputs[0] != node.inputs[1] &&
            state.is_data()[node.inputs[0]] && state.is_data()[node.inputs[1]] &&
            !(state.counterpart(node.inputs[0]) && state.counterpart(node.inputs[1])));
  });
}

/// What a Q/DQ pair gives is what it was given, however much it loses, or else that after the
/// ReLU for which the pair's range may stand.
Counterpart before_rounding(PartialAlignment& state, ValueId id) {
  const ModelSpan span = state.graph().node(state.graph().producer(id)).op->traits().dequantizes
                             ? state.span_before(id)
                             : ModelSpan();
  if (span.nodes.size() != 2 || span.inputs.size() != 1 ||
      !state.graph().node(span.nodes.front()).op->traits().quantizes) {
    return {};
  }
  Counterpart best = state.counterpart(span.inputs.front());
  best.db = state.reference().db_of(state.values()[id], best);
  for (const size_t next : std::vector(state.reference()[best.position].successors)) {
    Counterpart later{next, best.axes, best.scales};
    if (state.reference()[next].values.shape() == state.reference()[best.position].values.shape() &&
        state.is_free(next) &&
        (later.db = state.reference().db_of(state.values()[id], later)) >
            best.db + kClearlyBetterDb) {
      best = later;
    }
  }
  return best;
}

/// Whether a tensor only resembles its match because it lacks a bias or the like, which the
/// reference has fused.
bool is_unfinished(PartialAlignment& state, ValueId id, const Counterpart& match) {
  constexpr double kFarBetterDb = 15;
  constexpr size_t kMostCompared = 6;
  bool is_surpassed = false;
  size_t count = 0;
  const auto is_done = [&](ValueId later, const TensorValues& values, size_t /*layers*/) {
    if (state.is_comparable(later, values)) {
      const Counterpart other = state.closest(values[later], state.graph().value(later).name);
      const double db = state.reference().db_of(values[later], match);
      // A bias that is smaller than the rounding before it makes no gain that could be seen.
      const bool adds_bias = state.graph().node(state.graph().producer(later)).op->is("Add") &&
                             state.graph().sole_consumer(id) == state.graph().producer(later) &&
                             db >= other.db;
      is_surpassed = db > match.db + (adds_bias ? -1 : 1) || other.db > match.db + kFarBetterDb;
    }
    return is_surpassed || ++count == kMostCompared;
  };
  state.look_ahead(id, state.values(), 0, is_done);
  return is_surpassed;
}

/// Whether a layer does the work of its neighbour, as when queries and keys are swapped: the
/// reference has one of its name on the same input, which gives something else.
bool has_changed_places(PartialAlignment& state, ValueId id, const Counterpart& match) {
  const Node& node = state.graph().node(state.graph().producer(id));
  const Counterpart twin =
      match && is_layer(node) && !is_balanced(match) ? state.twin_of(id) : Counterpart();
  return twin && state.reference()[twin.position].node == node.name &&
         state.reference()[match.position].op == node.op->type() &&
         state.reference().compare(state.values()[id], twin.position).db < kAlikeDb;
}

Counterpart match_by_values(PartialAlignment& state, ValueId id) {
  constexpr double kUnscaledDb = 25;
  // Factors near 1, as a quantizer gives channels that are almost balanced, cost little more.
  constexpr double kNearlyUnscaledDb = 35;
  const Tensor& values = state.values()[id];
  if (Counterpart same = before_rounding(state, id)) {
    return same;
  }
  Counterpart best = state.closest(values, state.graph().value(id).name);
  const bool is_namesake =
      best && state.reference()[best.position].name == state.graph().value(id).name;
  const std::span<const float> all = values.values<float>();
  if (!is_namesake &&
      std::adjacent_find(all.begin(), all.end(), std::not_equal_to()) == all.end() &&
      all.size() > 1) {
    return {};  // Any tensor of one value would do.
  }
  if (best.db >= kSameDb) {
    return best;
  }
  if (best && !state.is_free(best.position)) {
    best = {.db = kBrokenDb};
  }
  for (const size_t position :
       best.db < (state.span_before(id).rounds ? kNearlyUnscaledDb : kUnscaledDb) &&
               may_be_equalized(state, id)
           ? state.candidates_for(id)
           : std::vector<size_t>()) {
    if (Counterpart scaled = state.reference().compare(values, position, /*fits_scales=*/true);
        scaled.db >
        std::max(best.db + 2 * kClearlyBetterDb, state.sound_db(state.span_before(id)))) {
      best = std::move(scaled);
    }
  }
  const bool is_telling =
      values.size() >= kFewestToRecognize || is_namesake || best.db > kUnscaledDb;
  return best.db >= kAlikeDb && is_telling && !is_unfinished(state, id, best) ? best
                                                                              : Counterpart();
}

}  // namespace

Counterpart recognize(PartialAlignment& state, ValueId id) {
  Counterpart match = match_by_values(state, id);
  if (has_changed_places(state, id, match)) {
    return state.reference().compare(state.values()[id], state.twin_of(id).position);
  }
  return match;
}

}  // namespace plumb::pairing
