#include "diagnose/models/beyond_rounding.h"

#include <algorithm>
#include <cmath>

namespace plumb {
namespace {

/// How a layer's weights relate to the reference's.
struct WeightLikeness {
  Tensor expected;          ///< The reference's, in the model's layout.
  double turned_share = 1;  ///< Of those that are not zero, the share with another sign.
  double gain = 1;          ///< The one factor that fits best.
  double cosine = 0;
};

WeightLikeness likeness_of(Tensor expected, const Tensor& actual) {
  const std::vector<double> wanted = expected.to_doubles();
  const std::vector<double> found = actual.to_doubles();
  double turned = 0;
  double count = 0;
  double product = 0;
  double wanted_energy = 0;
  double found_energy = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    turned += wanted[i] * found[i] < 0 ? 1 : 0;
    count += found[i] != 0 ? 1 : 0;
    product += wanted[i] * found[i];
    wanted_energy += wanted[i] * wanted[i];
    found_energy += found[i] * found[i];
  }
  return {std::move(expected), turned / std::max(count, 1.0), product / wanted_energy,
          product / std::sqrt(wanted_energy * found_energy)};
}

/// In the likeliest layout that the two operators allow. Nothing if they cannot be compared.
std::optional<WeightLikeness> compare_weights(const Tensor& expected, const Node& theirs,
                                              const Tensor& actual, const Node& own) {
  const auto channel_axis = [&](const Node& node) {
    const int64_t axis = node.op->traits().layer.value().weight_channel_axis;
    return axis < 0 ? axis + static_cast<int64_t>(actual.rank()) : axis;
  };
  std::optional<WeightLikeness> best;
  for (const AxisMap& map : axis_maps(expected.shape(), actual.shape())) {
    if (expected.shape() != actual.shape() ||
        map.is_identity() == (channel_axis(theirs) == channel_axis(own))) {
      const WeightLikeness likeness = likeness_of(map.apply(expected), actual);
      best = best && best->turned_share <= likeness.turned_share ? best : likeness;
    }
  }
  return best;
}

/// Rounding can take a weight to zero, and equalizing can scale a channel. Neither turns signs, or
/// scales the whole layer.
bool are_other_weights(const WeightLikeness& weights) {
  constexpr double kMostTurnedShare = 0.15;
  constexpr double kSameDirection = 0.995;
  constexpr double kMostGainError = 0.1;
  return weights.turned_share > kMostTurnedShare ||
         (weights.cosine > kSameDirection && std::abs(weights.gain - 1) > kMostGainError);
}

/// Whether the span is still unsound with nothing rounded in it. A quantizer may have corrected the
/// bias for the rounded weights, so the reference's is put in too.
bool is_wrong_unrounded(const ModelPair& pair, const ModelSpan& span, const Node& own,
                        const Node& theirs, const Tensor& weights) {
  const auto quantizes = [&](NodeId id) {
    const Op& op = *pair.model().node(id).op;
    return op.traits().quantizes || op.is("DynamicQuantizeLinear");
  };
  const auto is_scaled = [&](ValueId id) {
    return static_cast<bool>(pair.alignment().counterparts[id].scales);
  };
  if (std::ranges::any_of(span.nodes, quantizes) || std::ranges::any_of(span.inputs, is_scaled) ||
      is_scaled(span.end)) {
    return false;
  }
  std::vector<NodeEdit> edits = {
      {.node = own.name, .input = LayerTraits::kWeights, .constant = weights}};
  const Tensor& bias = pair.reference().constant(theirs.input(LayerTraits::kBias));
  if (bias && own.input(LayerTraits::kBias) != kNone) {
    edits.push_back({.node = own.name, .input = LayerTraits::kBias, .constant = bias});
  }
  return db_with(pair, span, edits) < pair.sound_db(span);
}

}  // namespace

bool differs_beyond_rounding(const ModelPair& pair, const ModelSpan& span,
                             const std::optional<NodeEdit>& edit) {
  constexpr double kUnrelatedDb = 1;
  const Node& own = pair.main_node(span);
  if (edit && (edit->op ||
               (is_layer(own) && edit->node == own.name && edit->input == LayerTraits::kBias))) {
    return true;
  }
  if (own.op->traits().quantizes || own.op->traits().dequantizes) {
    return false;
  }
  // At worst, rounding leaves nothing, which is 0 dB.
  constexpr double kWorseThanNothingDb = -3;
  if (pair.counterpart(span).db < kWorseThanNothingDb) {
    return true;
  }
  if (is_layer(own) && span.layer_count == 1) {
    const Tensor& actual = pair.alignment().values[own.inputs[LayerTraits::kWeights]];
    for (const NodeId id : pair.reference_nodes(span)) {
      const Node& theirs = pair.reference().node(id);
      const Tensor& expected = pair.reference().weights(theirs);
      if (const std::optional<WeightLikeness> weights =
              expected && actual ? compare_weights(expected, theirs, actual, own) : std::nullopt) {
        return are_other_weights(*weights) ||
               is_wrong_unrounded(pair, span, own, theirs, weights->expected);
      }
    }
  }
  return pair.counterpart(span).db < kUnrelatedDb;
}

}  // namespace plumb
