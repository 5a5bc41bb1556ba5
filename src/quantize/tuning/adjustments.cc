#include "quantize/tuning/adjustments.h"

#include <algorithm>

#include "quantize/channels/balancing.h"
#include "quantize/tuning/bias_correction.h"
#include "quantize/weights/compensation.h"

namespace plumb {
namespace {

/// The gain needed to keep a step that has a cost, in nodes that other runtimes may not fuse, or in
/// bytes; or that is as likely to harm as to help.
constexpr double kWorthwhileDb = 0.3;

/// Taming changes what the float model would give if those channels woke, so it must gain more.
constexpr double kTamingDb = 1;

/// The first and last layers get 8 bits only if they hold no more than this share of the weights.
constexpr double kMostOuterShare = 0.125;

template <typename Test>
std::vector<size_t> indices_where(size_t count, const Test& test) {
  std::vector<size_t> indices;
  for (size_t i = 0; i < count; ++i) {
    if (test(i)) {
      indices.push_back(i);
    }
  }
  return indices;
}

/// For each layer, whether no other comes before it, or none after it.
std::vector<bool> find_outer_layers(const Graph& graph, const Layout& layout) {
  std::vector<bool> follows(graph.values().size());
  std::vector<bool> leads(graph.values().size());
  const auto any = [](const ValueIds& ids, const std::vector<bool>& marks) {
    return std::any_of(ids.begin(), ids.end(),
                       [&](ValueId id) { return id != kNone && marks[id]; });
  };
  const auto spread = [&](const Node& node, const ValueIds& from, const ValueIds& to,
                          std::vector<bool>& marks) {
    for (const ValueId id : graph.weights(node) || any(from, marks) ? to : ValueIds()) {
      if (id != kNone) {
        marks[id] = true;
      }
    }
  };
  for (const Node& node : graph.nodes()) {
    spread(node, node.inputs, node.outputs, follows);
  }
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    spread(*node, node->outputs, node->inputs, leads);
  }
  std::vector<bool> is_outer;
  for (const WeightedLayer& layer : layout.layers) {
    const Node& node = graph.node(layer.node);
    is_outer.push_back(!layer.is_table &&
                       (!any(node.inputs, follows) || !any(node.outputs, leads)));
  }
  return is_outer;
}

/// The weights are compensated while the other adjustments are tried, since the errors of the
/// nearest levels would drown what those gain. Whether that helps is measured after them.
class Adjuster {
 public:
  Adjuster(std::shared_ptr<CalibratedGraph> source, const std::vector<ChannelGroup>& groups,
           const Profiles& profiles, const Scheme& scheme, Workspace& workspace, double macs)
      : source_(std::move(source)),
        groups_(groups),
        profiles_(profiles),
        scheme_(scheme),
        workspace_(workspace),
        edits_{.factors = GroupFactors(groups.size())},
        tuner_(compensated(make_integer_plan(source_, scheme), edits_.factors), workspace, macs) {}

  Tuned run() && {
    tame();
    if (!scheme_.keeps_tensors) {
      balance();
    }
    widen_outer_layers();
    confirm_compensation();
    if (scheme_.may_change_calibration && !scheme_.is_float8) {
      stop_clipping();
    }
    if (!tuner_.is_good_enough()) {
      correct();
    }
    return {tuner_.plan(), tuner_.steps(), std::move(edits_)};
  }

 private:
  /// Has `change(plan, index)` for each of the indices as its places, and starts from `base`.
  template <typename Change>
  static Adjustment for_each(std::string name, IntegerPlan base, std::vector<size_t> indices,
                             std::optional<double> least_gain_db, Change change) {
    const size_t places = indices.size();
    const auto plan_with = [base = std::move(base), indices = std::move(indices),
                            change](const std::vector<bool>& is_made) {
      IntegerPlan plan = base;
      for (size_t i = 0; i < indices.size(); ++i) {
        if (is_made[i]) {
          change(plan, indices[i]);
        }
      }
      return plan;
    };
    return {std::move(name), places, plan_with, least_gain_db};
  }

  /// Takes the choices that `other` has for those layers' weights. `other` must outlive the result.
  static Adjustment for_weights(std::string name, IntegerPlan base, const IntegerPlan& other,
                                std::vector<size_t> layers, std::optional<double> least_gain_db) {
    return for_each(std::move(name), std::move(base), std::move(layers), least_gain_db,
                    [&other](IntegerPlan& plan, size_t i) { plan.weights[i] = other.weights[i]; });
  }

  void tame() {
    std::optional<Taming> taming =
        scheme_.weight_bits <= 8 ? tame_dead_channels(*source_, groups_, profiles_) : std::nullopt;
    if (!taming) {
      return;
    }
    const std::shared_ptr<CalibratedGraph> tamed =
        with_weights({with_taming(source_->graph, source_->layout, groups_, *taming),
                      source_->layout, source_->statistics},
                     source_.get());
    const auto plan_with = [&](const std::vector<bool>& /*is_made*/) {
      return compensated(make_integer_plan(tamed, scheme_), edits_.factors);
    };
    if (tuner_.attempt({"taming dead channels", 1, plan_with, kTamingDb}).front()) {
      source_ = tamed;
      edits_.taming = std::move(taming);
    }
  }

  std::vector<TensorStatistics> statistics_with(const GroupFactors& factors) const {
    std::vector<TensorStatistics> statistics = source_->statistics;
    for (size_t i = 0; i < groups_.size(); ++i) {
      for (const ChannelGroup::Member& member : groups_[i].members) {
        if (const ChannelProfile* profile =
                factors[i].empty() ? nullptr : profiles_.channels(member.value)) {
          TensorStatistics& own = statistics[source_->layout.tensor_of[member.value]];
          own = profile->scaled(own, member.pick(factors[i]));
        }
      }
    }
    return statistics;
  }

  /// The plan with these factors. It shares what it can with the last one.
  IntegerPlan balanced(const GroupFactors& factors, ChannelScaler& scaler) {
    CalibratedGraph scaled = scaler.scale(factors);
    scaled.statistics = statistics_with(factors);
    latest_ = with_weights(std::move(scaled), latest_ ? latest_.get() : source_.get());
    return compensated(make_integer_plan(latest_, scheme_), factors);
  }

  /// The present factors, with those of `best` made or left out for each of the groups.
  GroupFactors factors_with(const GroupFactors& best, const std::vector<size_t>& groups,
                            const std::vector<bool>& is_made) const {
    GroupFactors factors = edits_.factors;
    for (size_t i = 0; i < groups.size(); ++i) {
      factors[groups[i]] = is_made[i] ? best[groups[i]] : std::vector<float>();
    }
    return factors;
  }

  /// The groups that need added nodes and those that do not are each measured with the others in
  /// place. Without either kind the model may be ruined, and would then show no gain from the
  /// other.
  void balance() {
    const GroupFactors best = balance_channels(*source_, groups_, profiles_, scheme_);
    ChannelScaler scaler(source_->graph, source_->layout, groups_);
    const auto where = [&](bool adds_nodes) {
      return indices_where(groups_.size(), [&](size_t i) {
        return !best[i].empty() && groups_[i].adds_nodes == adds_nodes;
      });
    };
    const auto plans_of = [&](const std::vector<size_t>& groups) {
      return [&](const std::vector<bool>& is_made) {
        return balanced(factors_with(best, groups, is_made), scaler);
      };
    };
    const std::vector<size_t> free = where(false);
    const std::vector<size_t> costly = where(true);
    const Adjustment folding{"balancing", free.size(), plans_of(free)};
    if (costly.empty()) {
      edits_.factors = factors_with(best, free, tuner_.attempt(folding));
      return;
    }
    edits_.factors = factors_with(best, free, std::vector(free.size(), true));
    tuner_.restart(balanced(edits_.factors, scaler));
    const Adjustment adding{"balancing with added nodes", costly.size(), plans_of(costly),
                            kWorthwhileDb};
    edits_.factors = factors_with(best, costly, tuner_.attempt(adding));
    edits_.factors = factors_with(best, free, tuner_.confirm(folding));
  }

  void widen_outer_layers() {
    const IntegerPlan& plan = tuner_.plan();
    const std::vector<bool> is_outer = find_outer_layers(plan.graph(), plan.layout());
    const auto size = [&](size_t i) {
      return static_cast<double>(weights_of(plan.graph(), plan.layout().layers[i]).size());
    };
    double room = 0;
    for (size_t i = 0; i < is_outer.size(); ++i) {
      room += kMostOuterShare * size(i);
    }
    const std::vector<size_t> indices = indices_where(is_outer.size(), [&](size_t i) {
      const WeightChoice& choice = plan.weights[i];
      const bool fits = is_outer[i] && !choice.is_pinned &&
                        are_narrow_weights(choice.format.bits) && size(i) <= room;
      room -= fits ? size(i) : 0;
      return fits;
    });
    IntegerPlan all = plan;
    for (const size_t i : indices) {
      all.set_weights(i, NumberFormat::integer(8));
    }
    all = indices.empty() ? all : compensated(all, edits_.factors);
    tuner_.attempt(
        for_weights("8 bits for the first and last layers", plan, all, indices, kWorthwhileDb));
  }

  IntegerPlan compensated(IntegerPlan plan, const GroupFactors& factors) {
    std::vector<std::vector<float>> by_layer(plan.weights.size());
    for (size_t i = 0; i < groups_.size(); ++i) {
      for (const auto& [layer, member] : groups_[i].readers) {
        by_layer[layer] =
            factors[i].empty() ? factors[i] : groups_[i].members[member].pick(factors[i]);
      }
    }
    std::vector<LayerInputs> inputs;
    for (size_t i = 0; i < by_layer.size(); ++i) {
      inputs.push_back({profiles_.moments(i), by_layer[i]});
    }
    compensation_.apply(plan, inputs, workspace_);
    return plan;
  }

  void confirm_compensation() {
    const IntegerPlan all = tuner_.plan();
    const std::vector<size_t> indices = indices_where(
        all.weights.size(), [&](size_t i) { return all.weights[i].compensated != nullptr; });
    IntegerPlan nearest = all;
    for (WeightChoice& choice : nearest.weights) {
      choice.compensated = nullptr;
    }
    tuner_.confirm(
        for_weights("compensated rounding", std::move(nearest), all, indices, std::nullopt));
  }

  /// Clipping minimizes a tensor's own error, but its rare large values may be the ones that matter
  /// to the outputs.
  void stop_clipping() {
    constexpr float kNoticeable = 1.05F;
    IntegerPlan all = tuner_.plan();
    const std::vector<size_t> indices = indices_where(all.tensors.size(), [&](size_t i) {
      const Interval clipped = all.tensors[i].extent;
      all.choose(i, all.tensors[i].format, Calibration::MinMax);
      Interval& whole = all.tensors[i].extent;
      whole = {std::min(whole.low, clipped.low), std::max(whole.high, clipped.high)};
      return whole.high - whole.low > kNoticeable * (clipped.high - clipped.low);
    });
    tuner_.attempt(
        for_each("ranges without clipping", tuner_.plan(), indices, kWorthwhileDb,
                 [&](IntegerPlan& plan, size_t i) { plan.tensors[i] = all.tensors[i]; }));
  }

  void correct() {
    IntegerPlan all = tuner_.plan();
    correct_biases(all, workspace_);
    const auto is_corrected = [&](size_t i) { return !all.weights[i].bias_error.empty(); };
    tuner_.attempt(for_weights("bias correction", tuner_.plan(), all,
                               indices_where(all.weights.size(), is_corrected), 0));
  }

  std::shared_ptr<CalibratedGraph> source_;  // before any balancing
  std::shared_ptr<CalibratedGraph> latest_;  // the last that was balanced
  const std::vector<ChannelGroup>& groups_;
  const Profiles& profiles_;
  const Scheme& scheme_;
  Workspace& workspace_;
  WeightCompensation compensation_;
  ChannelEdits edits_;
  Tuner tuner_;
};

}  // namespace

std::vector<ChannelGroup> groups_to_tune(const ShapeWalk& shapes, const Layout& layout,
                                         const Scheme& scheme) {
  // A float's relative error is the same in a quiet channel as in a loud one. And where every
  // tensor is rounded, a Mul's input would be too.
  return scheme.is_float8 ? std::vector<ChannelGroup>()
                          : find_channel_groups(shapes, layout, !scheme.quantize_all);
}

Tuned calibrate_and_tune(const Graph& graph, Layout layout, const Scheme& scheme,
                         Workspace& workspace) {
  std::vector<Operand> inputs;
  for (const Tensor& input : workspace.feed(graph, workspace.load(0))) {
    inputs.push_back({input.dtype(), input.shape()});
  }
  const ShapeWalk shapes(graph, inputs);
  const std::vector<ChannelGroup> groups = groups_to_tune(shapes, layout, scheme);
  Profiles profiles(graph, layout, groups, scheme, workspace.samples().size());
  const std::shared_ptr<CalibratedGraph> untuned =
      calibrate(graph, std::move(layout), workspace, &profiles);
  Tuned tuned =
      Adjuster(untuned, groups, profiles, scheme, workspace, static_cast<double>(shapes.macs()))
          .run();
  tuned.edits.inputs = std::move(inputs);
  tuned.untuned = untuned;
  return tuned;
}

}  // namespace plumb
