#include "align/model_alignment.h"

#include <algorithm>
#include <set>
#include <utility>

#include "candidates/counterparts.h"
#include "graph/data_flow.h"
#include "measure/discrepancy.h"
#include "precision/quantized.h"
#include "support/budget.h"

namespace plumb {
namespace {

/// From this ratio on, two tensors differ only by the order of their sums.
constexpr double kSameDb = 80;
/// From this ratio on, a span that rounds needs no better explanation.
constexpr double kClearlySoundDb = 25;
/// Under this, a tensor is not recognized by its values.
constexpr double kAlikeDb = 10;
/// A smaller tensor could be that alike by chance.
constexpr int64_t kFewestToRecognize = 16;

/// After this many layers without a counterpart, one of them is taken to be wrong.
constexpr size_t kLostLayers = 3;
constexpr size_t kMostSearches = 400;
constexpr size_t kMostSuspects = 8;    // from each end of a span
constexpr size_t kMostCandidates = 6;  // for each

bool rounds_values(const Op& op) {
  return op.traits().quantizes || reads_quantized(op);
}

bool has_weights(const Node& node) {
  return is_layer(node) || (reads_quantized(*node.op) && !node.op->traits().dequantizes);
}

/// Whether a quantizer has scaled a tensor's channels: the factors explain it clearly, or go both
/// ways, which those of a layer with wrongly scaled weights do not.
bool is_balanced(const Counterpart& match) {
  if (!match.scales) {
    return false;
  }
  const auto [least, most] = std::ranges::minmax(match.scales.values<float>());
  return least < most && (match.db >= kClearlySoundDb || (least < 1 && most > 1));
}

/// Walks back from `end` to the values for which `stops`.
ModelSpan span_until(const Graph& graph, const std::vector<bool>& is_data, ValueId end,
                     const std::function<bool(ValueId)>& stops) {
  ModelSpan span{.end = end};
  std::set<NodeId> nodes;
  std::set<ValueId> seen;
  for (ValueIds pending = {end}; !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (id == kNone || !seen.insert(id).second) {
      continue;
    }
    if (id != end && stops(id)) {
      span.inputs.push_back(id);
    } else if (graph.producer(id) != kNone) {
      const Node& node = graph.node(graph.producer(id));
      span.rounds = span.rounds || rounds_values(*node.op);
      if ((is_data[id] || id == end) && nodes.insert(graph.producer(id)).second) {
        span.layer_count += has_weights(node) ? 1 : 0;
      }
      // Sizes are read from tensors far back, which are no part of this computation.
      if (node.op->traits().role != Role::ReadsShape) {
        pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
      }
    }
  }
  span.nodes = {nodes.begin(), nodes.end()};
  return span;
}

/// Runs the model node by node, and goes on from the reference's tensor wherever it finds one. So
/// an error shows where it starts, and what follows it can still be recognized.
class ModelAligner {
 public:
  ModelAligner(const Graph& model, const Graph& reference, const Sample& sample,
               Workspace& workspace, double sound_db)
      : graph_(model),
        workspace_(workspace),
        runner_(model, workspace.pool(), workspace.weights()),
        sound_db_(sound_db),
        found_{ReferenceRun(reference, sample, workspace),
               std::vector<Counterpart>(model.values().size()),
               starting_values(model, workspace.feed(model, sample)), depends_on_data(model)},
        partner_count_(found_.reference.tensors().size()),
        depth_(model.values().size()),
        is_tried_(model.values().size()),
        is_pending_(model.nodes().size(), true) {
    for (const bool are_inputs : {true, false}) {
      const ValueIds& own = are_inputs ? reference.inputs() : reference.outputs();
      const ValueIds& other = are_inputs ? model.inputs() : model.outputs();
      const std::vector<size_t> places =
          find_counterparts(value_names(reference, own), value_names(model, other));
      for (size_t i = 0; i < own.size(); ++i) {
        if (places[i] != kNone && this->reference().position_of(own[i]) != kNone) {
          bindings_[other[places[i]]] = this->reference().position_of(own[i]);
        }
      }
    }
  }

  ModelAlignment run() && {
    for (const ValueId id : graph_.inputs()) {
      if (bindings_.contains(id)) {
        pair(id, {.position = bindings_.at(id), .db = kExactDb});
      }
    }
    // Weights come first, so that looking ahead finds them.
    for (NodeId id = 0; id < graph_.nodes().size(); ++id) {
      is_pending_[id] = is_data_[graph_.node(id).outputs.front()] ||
                        !try_node(graph_.node(id), found_.values, runner_);
    }
    for (next_ = 0; next_ < graph_.nodes().size();) {
      const NodeId id = next_++;
      if (is_pending_[id]) {
        workspace_.report("Aligning the two models", id, graph_.nodes().size());
        visit(id);
      }
    }
    return std::move(found_);
  }

 private:
  ReferenceRun& reference() { return found_.reference; }
  const Counterpart& counterpart(ValueId id) const { return found_.counterparts[id]; }

  bool is_comparable(ValueId id, const TensorValues& values) const {
    return is_data_[id] && values[id].dtype() == DType::Float32 && values[id].size() > 0;
  }

  double sound_db(const ModelSpan& span) const {
    return span.rounds ? std::min(kSoundIntegerDb, sound_db_) : sound_db_;
  }

  void visit(NodeId id) {
    const Node& node = graph_.node(id);
    is_pending_[id] = false;
    size_t depth = 0;
    for (const ValueId input : node.inputs) {
      depth = std::max(depth, input == kNone || !is_data_[input] ? 0 : depth_[input]);
    }
    for (const ValueId output : node.outputs) {
      found_.values[output] = {};
      depth_[output] = depth + (has_weights(node) ? 1 : 0);
    }
    try_node(node, found_.values, runner_);
    for (const ValueId output : node.outputs) {
      if (next_ > id) {  // Otherwise a search has gone back.
        place(output);
      }
    }
  }

  void place(ValueId id) {
    const Tensor& values = found_.values[id];
    Counterpart match;
    if (bindings_.contains(id)) {
      match = values ? reference().compare(values, bindings_.at(id))
                     : Counterpart{.position = bindings_.at(id), .db = kBrokenDb};
      match = match.axes.is_identity()
                  ? match
                  : Counterpart{.position = match.position,
                                .db = reference().db_of(values, {match.position})};
    } else if (is_comparable(id, found_.values)) {
      match = recognize(id);
      match =
          has_changed_places(id, match) ? reference().compare(values, twin_of(id).position) : match;
    }
    const bool has_failed = !values && is_data_[id];
    const bool is_suspect = match ? match.db < sound_db(found_.span_before(graph_, id))
                                  : depth_[id] >= kLostLayers || has_failed;
    if (!(is_suspect && search_before(id, match)) && match) {
      pair(id, std::move(match));
    }
  }

  /// Whether a layer does the work of its neighbour, as when queries and keys are swapped: the
  /// reference has one of its name on the same input, which gives something else.
  bool has_changed_places(ValueId id, const Counterpart& match) {
    const Node& node = graph_.node(graph_.producer(id));
    const Counterpart twin =
        match && is_layer(node) && !is_balanced(match) ? twin_of(id) : Counterpart();
    return twin && reference()[twin.position].node == node.name &&
           reference()[match.position].op == node.op->type() &&
           reference().compare(found_.values[id], twin.position).db < kAlikeDb;
  }

  void pair(ValueId id, Counterpart match) {
    const Tensor expected = match.in_model_form(reference()[match.position].values);
    found_.values[id] = expected.converted(graph_.value(id).dtype);
    partner_count_[match.position] += match.scales ? 0 : 1;
    found_.counterparts[id] = std::move(match);
    depth_[id] = 0;
  }

  void unpair(ValueId id) {
    if (const Counterpart old = std::exchange(found_.counterparts[id], {}); old && !old.scales) {
      --partner_count_[old.position];
    }
  }

  /// Of equally good ones, a namesake is taken, or else the first that is free.
  Counterpart closest(const Tensor& values, const std::string& name) {
    constexpr size_t kMostVerified = 3;
    std::vector<Counterpart> lookalikes = reference().lookalikes(values);
    const auto merit = [&](const Counterpart& each) {
      return std::tuple(std::min(each.db, kSameDb), reference()[each.position].name == name,
                        partner_count_[each.position] == 0, each.axes.is_identity(),
                        -static_cast<int64_t>(each.position));
    };
    std::stable_sort(
        lookalikes.begin(), lookalikes.end(),
        [&](const Counterpart& a, const Counterpart& b) { return merit(a) > merit(b); });
    Counterpart best{.db = kBrokenDb};
    for (size_t i = 0; i < std::min(lookalikes.size(), kMostVerified) && best.db < kSameDb; ++i) {
      if (lookalikes[i].db + kClearlyBetterDb > best.db) {
        lookalikes[i].db = reference().db_of(values, lookalikes[i]);
        best = lookalikes[i].db > best.db ? lookalikes[i] : best;
      }
    }
    return best;
  }

  Counterpart recognize(ValueId id) {
    constexpr double kUnscaledDb = 25;
    // Factors near 1, as a quantizer gives channels that are almost balanced, cost little more.
    constexpr double kNearlyUnscaledDb = 35;
    const Tensor& values = found_.values[id];
    if (Counterpart same = before_rounding(id)) {
      return same;
    }
    Counterpart best = closest(values, graph_.value(id).name);
    const bool is_namesake = best && reference()[best.position].name == graph_.value(id).name;
    const std::span<const float> all = values.values<float>();
    if (!is_namesake &&
        std::adjacent_find(all.begin(), all.end(), std::not_equal_to()) == all.end() &&
        all.size() > 1) {
      return {};  // Any tensor of one value would do.
    }
    if (best.db >= kSameDb) {
      return best;
    }
    if (best && partner_count_[best.position] > 0) {
      best = {.db = kBrokenDb};
    }
    for (const size_t position :
         best.db < (found_.span_before(graph_, id).rounds ? kNearlyUnscaledDb : kUnscaledDb) &&
                 may_be_equalized(id)
             ? candidates_for(id)
             : std::vector<size_t>()) {
      if (Counterpart scaled = reference().compare(values, position, /*fits_scales=*/true);
          scaled.db >
          std::max(best.db + 2 * kClearlyBetterDb, sound_db(found_.span_before(graph_, id)))) {
        best = std::move(scaled);
      }
    }
    const bool is_telling =
        values.size() >= kFewestToRecognize || is_namesake || best.db > kUnscaledDb;
    return best.db >= kAlikeDb && is_telling && !is_unfinished(id, best) ? best : Counterpart();
  }

  /// Factors that are computed from the data would hold for this sample only.
  bool may_be_equalized(ValueId id) const {
    const std::vector<NodeId> nodes = found_.span_before(graph_, id).nodes;
    return std::none_of(nodes.begin(), nodes.end(), [&](NodeId each) {
      const Node& node = graph_.node(each);
      return node.op->is("DynamicQuantizeLinear") ||
             (node.op->is_any({"Mul", "Div"}) && node.inputs[0] != node.inputs[1] &&
              is_data_[node.inputs[0]] && is_data_[node.inputs[1]] &&
              !(counterpart(node.inputs[0]) && counterpart(node.inputs[1])));
    });
  }

  /// What a Q/DQ pair gives is what it was given, however much it loses, or else that after the
  /// ReLU for which the pair's range may stand.
  Counterpart before_rounding(ValueId id) {
    const ModelSpan span = graph_.node(graph_.producer(id)).op->traits().dequantizes
                               ? found_.span_before(graph_, id)
                               : ModelSpan();
    if (span.nodes.size() != 2 || span.inputs.size() != 1 ||
        !graph_.node(span.nodes.front()).op->traits().quantizes) {
      return {};
    }
    Counterpart best = counterpart(span.inputs.front());
    best.db = reference().db_of(found_.values[id], best);
    for (const size_t next : std::vector(reference()[best.position].successors)) {
      Counterpart later{next, best.axes, best.scales};
      if (reference()[next].values.shape() == reference()[best.position].values.shape() &&
          partner_count_[next] == 0 &&
          (later.db = reference().db_of(found_.values[id], later)) > best.db + kClearlyBetterDb) {
        best = later;
      }
    }
    return best;
  }

  /// Runs the nodes that follow from `start` on a copy of the values, until `is_done`.
  void look_ahead(ValueId start, TensorValues values, size_t most_layers,
                  const std::function<bool(ValueId, const TensorValues&, size_t layers)>& is_done) {
    constexpr size_t kMostNodes = 24;
    std::map<NodeId, size_t> queue;  // with the layers before each
    const auto follow = [&](ValueId id, size_t layers) {
      for (const NodeId reader : graph_.consumers(id)) {
        queue[reader] =
            std::max(queue[reader], layers + (has_weights(graph_.node(reader)) ? 1 : 0));
      }
    };
    follow(start, 0);
    for (size_t count = 0; count < kMostNodes && !queue.empty(); ++count) {
      const auto [id, layers] = *queue.begin();
      queue.erase(queue.begin());
      const bool has_run = layers <= most_layers && try_node(graph_.node(id), values, runner_);
      for (const ValueId output : graph_.node(id).outputs) {
        if (!has_run) {
          values[output] = {};
        } else if (is_done(output, values, layers)) {
          return;
        } else {
          follow(output, layers);
        }
      }
    }
  }

  /// Whether a tensor only resembles its match because it lacks a bias or the like, which the
  /// reference has fused.
  bool is_unfinished(ValueId id, const Counterpart& match) {
    constexpr double kFarBetterDb = 15;
    constexpr size_t kMostCompared = 6;
    bool is_surpassed = false;
    size_t count = 0;
    const auto is_done = [&](ValueId later, const TensorValues& values, size_t /*layers*/) {
      if (is_comparable(later, values)) {
        const Counterpart other = closest(values[later], graph_.value(later).name);
        const double db = reference().db_of(values[later], match);
        // A bias that is smaller than the rounding before it makes no gain that could be seen.
        const bool adds_bias = graph_.node(graph_.producer(later)).op->is("Add") &&
                               graph_.sole_consumer(id) == graph_.producer(later) && db >= other.db;
        is_surpassed = db > match.db + (adds_bias ? -1 : 1) || other.db > match.db + kFarBetterDb;
      }
      return is_surpassed || ++count == kMostCompared;
    };
    look_ahead(id, found_.values, 0, is_done);
    return is_surpassed;
  }

  /// The free tensors of its size that follow, in the reference, from what it is computed from.
  std::vector<size_t> candidates_for(ValueId id) {
    std::vector<size_t> starts;
    for (const ValueId input : found_.span_before(graph_, id).inputs) {
      starts.push_back(counterpart(input).position);
    }
    return reference().followers(starts, kMostCandidates, [&](size_t position) {
      const Tensor& other = reference()[position].values;
      return partner_count_[position] == 0 && other.dtype() == DType::Float32 &&
             !axis_maps(other.shape(), found_.values[id].shape()).empty();
    });
  }

  /// How well what follows agrees with the reference, if `id` is given the candidate's values. An
  /// activation agrees for any, so it takes a layer, or the tensor that was found wrong.
  double evidence_for(ValueId id, const Counterpart& candidate, ValueId end,
                      const Counterpart& end_match) {
    TensorValues values = found_.values;
    values[id] = candidate.in_model_form(reference()[candidate.position].values);
    double best = kBrokenDb;
    look_ahead(id, std::move(values), 2,
               [&](ValueId later, const TensorValues& tried, size_t layers) {
                 if (later == end && end_match) {
                   best = std::max(best, reference().db_of(tried[later], end_match));
                 } else if (layers > 0 && is_comparable(later, tried) &&
                            tried[later].size() >= kFewestToRecognize) {
                   best = std::max(best, closest(tried[later], "").db);
                 }
                 return best >= kSameDb;
               });
    return best;
  }

  /// Those that have not been tried, at the start and the end of a span. A counterpart with scales
  /// is suspect too, since those may be the fault.
  ValueIds suspects_in(const ModelSpan& span) {
    ValueIds suspects;
    for (const NodeId node : span.nodes) {
      for (const ValueId id : graph_.node(node).outputs) {
        if (is_comparable(id, found_.values) && !is_tried_[id] && !bindings_.contains(id)) {
          suspects.push_back(id);
        }
      }
    }
    if (suspects.size() > 2 * kMostSuspects) {
      suspects.erase(suspects.begin() + kMostSuspects, suspects.end() - kMostSuspects);
    }
    return suspects;
  }

  /// A wrong tensor cannot be known by its values, but what follows it is right again once it has
  /// been replaced. True if one was found before `end`, and the run goes back to it.
  bool search_before(ValueId end, const Counterpart& match) {
    const ModelSpan span = span_until(graph_, is_data_, end, [&](ValueId id) {
      return counterpart(id) && !counterpart(id).scales;
    });
    ValueIds suspects = suspects_in(span);
    std::erase(suspects, match ? end : kNone);
    if (suspects.empty() || ++search_count_ > kMostSearches) {
      return false;
    }
    ValueId culprit = kNone;
    Counterpart replacement;
    double best = sound_db(span);
    // With rounding, a later suspect always looks better, since less of it follows.
    const double enough_db = span.rounds ? kClearlySoundDb : kSameDb;
    for (auto id = suspects.begin(); id != suspects.end() && (culprit == kNone || best < enough_db);
         ++id) {
      is_tried_[*id] = true;
      for (const Counterpart& candidate : replacements_for(*id, match)) {
        Budget::check();
        const double db = evidence_for(*id, candidate, end, match);
        if (db > best + (culprit == kNone ? 0 : kClearlyBetterDb)) {
          std::tie(culprit, replacement, best) = std::tuple(*id, candidate, db);
        }
        if (culprit != kNone && best >= kSameDb) {
          break;
        }
      }
    }
    for (auto id = suspects.begin();
         culprit == kNone && id != suspects.end() && !(match && match.db >= kAlikeDb); ++id) {
      culprit = (replacement = twin_of(*id)) ? *id : kNone;
    }
    if (culprit != kNone) {
      go_back_to(culprit, std::move(replacement));
    }
    return culprit != kNone;
  }

  std::vector<Counterpart> replacements_for(ValueId id, const Counterpart& end_match) {
    if (counterpart(id)) {
      return {{counterpart(id).position, counterpart(id).axes}};
    }
    // A norm that is spelled in another way can be set right by a tensor that is no counterpart.
    // So where the span's end is known, it is narrowed only by an operator of the same kind, or at
    // a layer.
    const Node& node = graph_.node(graph_.producer(id));
    const bool is_at_layer = found_.span_before(graph_, id).layer_count > 0 ||
                             std::ranges::any_of(graph_.consumers(id), [&](NodeId each) {
                               return has_weights(graph_.node(each));
                             });
    std::vector<size_t> candidates = candidates_for(id);
    std::erase_if(candidates, [&](size_t position) {
      return end_match && end_match.db >= kAlikeDb && reference()[position].op != node.op->type() &&
             !is_at_layer;
    });
    std::vector<Counterpart> replacements;
    for (const size_t position : candidates) {
      for (const AxisMap& axes :
           axis_maps(reference()[position].values.shape(), found_.values[id].shape())) {
        if (position != end_match.position && replacements.size() < 2 * kMostCandidates) {
          replacements.push_back({position, axes});
        }
      }
    }
    return replacements;
  }

  /// Where the next layer is wrong too, or the size is, only the structure tells: the one free
  /// tensor that the same operator makes of the same input, or that has the same name.
  Counterpart twin_of(ValueId id) {
    const Node& node = graph_.node(graph_.producer(id));
    if (counterpart(id) || node.inputs.empty() || node.inputs[0] == kNone ||
        !counterpart(node.inputs[0])) {
      return {};
    }
    const Counterpart& input = counterpart(node.inputs[0]);
    std::vector<size_t> twins = reference()[input.position].successors;
    std::erase_if(twins, [&](size_t each) {
      return partner_count_[each] > 0 || reference()[each].op != node.op->type();
    });
    if (twins.size() > 1) {
      std::erase_if(twins, [&](size_t each) {
        return reference()[each].name != graph_.value(id).name &&
               reference()[each].node != node.name;
      });
    }
    return twins.size() == 1 && input.axes.is_identity() ? Counterpart{twins.front()}
                                                         : Counterpart();
  }

  void go_back_to(ValueId id, Counterpart replacement) {
    const NodeId producer = graph_.producer(id);
    std::vector<bool> is_stale(graph_.values().size());
    is_stale[id] = true;
    for (NodeId later = producer + 1; later < graph_.nodes().size(); ++later) {
      const Node& node = graph_.node(later);
      if (std::any_of(node.inputs.begin(), node.inputs.end(),
                      [&](ValueId input) { return input != kNone && is_stale[input]; })) {
        is_pending_[later] = true;
        for (const ValueId output : node.outputs) {
          is_stale[output] = true;
          is_tried_[output] = false;
          found_.values[output] = {};
          unpair(output);
        }
      }
    }
    unpair(id);
    replacement.db = reference().db_of(found_.values[id], replacement);
    pair(id, std::move(replacement));
    next_ = producer + 1;
  }

  const Graph& graph_;
  Workspace& workspace_;
  OpRunner runner_;
  double sound_db_;
  ModelAlignment found_;
  const std::vector<bool>& is_data_ = found_.is_data;
  std::map<ValueId, size_t> bindings_;  // the counterparts of the inputs and outputs
  std::vector<size_t> partner_count_;   // those without scales, by tensor of the reference
  std::vector<size_t> depth_;           // the most layers since a paired tensor, by value
  std::vector<bool> is_tried_;
  std::vector<bool> is_pending_;  // by node
  NodeId next_ = 0;
  size_t search_count_ = 0;
};

}  // namespace

ModelSpan ModelAlignment::span_before(const Graph& model, ValueId end) const {
  return span_until(model, is_data, end,
                    [&](ValueId id) { return static_cast<bool>(counterparts[id]); });
}

ModelAlignment align_models(const Graph& model, const Graph& reference, const Sample& sample,
                            Workspace& workspace, double sound_db) {
  return ModelAligner(model, reference, sample, workspace, sound_db).run();
}

}  // namespace plumb
