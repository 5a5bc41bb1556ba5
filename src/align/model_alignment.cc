#include "align/model_alignment.h"

#include <algorithm>
#include <utility>

#include "align/recognize.h"
#include "candidates/counterparts.h"
#include "measure/discrepancy.h"
#include "support/budget.h"

namespace plumb {
namespace pairing {
namespace {

/// After this many layers without a counterpart, one of them is taken to be wrong.
constexpr size_t kLostLayers = 3;
constexpr size_t kMostSearches = 400;
constexpr size_t kMostSuspects = 8;  // from each end of a span

/// Runs the model node by node, and goes back when it finds that an earlier tensor was wrong.
class ModelAligner {
 public:
  ModelAligner(const Graph& model, const Graph& reference, const Sample& sample,
               Workspace& workspace, double sound_db)
      : graph_(model),
        workspace_(workspace),
        state_(model, reference, sample, workspace, sound_db),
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
      is_pending_[id] =
          state_.is_data()[graph_.node(id).outputs.front()] || !state_.run(graph_.node(id));
    }
    for (next_ = 0; next_ < graph_.nodes().size();) {
      const NodeId id = next_++;
      if (is_pending_[id]) {
        workspace_.report("Aligning the two models", id, graph_.nodes().size());
        visit(id);
      }
    }
    return std::move(state_).finish();
  }

 private:
  ReferenceRun& reference() { return state_.reference(); }
  const Counterpart& counterpart(ValueId id) const { return state_.counterpart(id); }

  void pair(ValueId id, Counterpart match) {
    state_.pair(id, std::move(match));
    depth_[id] = 0;
  }

  void visit(NodeId id) {
    const Node& node = graph_.node(id);
    is_pending_[id] = false;
    size_t depth = 0;
    for (const ValueId input : node.inputs) {
      depth = std::max(depth, input == kNone || !state_.is_data()[input] ? 0 : depth_[input]);
    }
    for (const ValueId output : node.outputs) {
      state_.values()[output] = {};
      depth_[output] = depth + (has_weights(node) ? 1 : 0);
    }
    state_.run(node);
    for (const ValueId output : node.outputs) {
      if (next_ > id) {  // Otherwise a search has gone back.
        place(output);
      }
    }
  }

  void place(ValueId id) {
    const Tensor& values = state_.values()[id];
    Counterpart match;
    if (bindings_.contains(id)) {
      match = values ? reference().compare(values, bindings_.at(id))
                     : Counterpart{.position = bindings_.at(id), .db = kBrokenDb};
      match = match.axes.is_identity()
                  ? match
                  : Counterpart{.position = match.position,
                                .db = reference().db_of(values, {match.position})};
    } else if (state_.is_comparable(id, state_.values())) {
      match = recognize(state_, id);
    }
    const bool has_failed = !values && state_.is_data()[id];
    const bool is_suspect = match ? match.db < state_.sound_db(state_.span_before(id))
                                  : depth_[id] >= kLostLayers || has_failed;
    if (!(is_suspect && search_before(id, match)) && match) {
      pair(id, std::move(match));
    }
  }

  /// How well what follows agrees with the reference, if `id` is given the candidate's values. An
  /// activation agrees for any, so it takes a layer, or the tensor that was found wrong.
  double evidence_for(ValueId id, const Counterpart& candidate, ValueId end,
                      const Counterpart& end_match) {
    TensorValues values = state_.values();
    values[id] = candidate.in_model_form(reference()[candidate.position].values);
    double best = kBrokenDb;
    state_.look_ahead(id, std::move(values), 2,
                      [&](ValueId later, const TensorValues& tried, size_t layers) {
                        if (later == end && end_match) {
                          best = std::max(best, reference().db_of(tried[later], end_match));
                        } else if (layers > 0 && state_.is_comparable(later, tried) &&
                                   tried[later].size() >= kFewestToRecognize) {
                          best = std::max(best, state_.closest(tried[later], "").db);
                        }
                        return best >= kSameDb;
                      });
    return best;
  }

  /// The tensors near the start and the end of a span that have not been tried yet. One that is
  /// paired with scales is suspect too, since those may be the fault.
  ValueIds suspects_in(const ModelSpan& span) {
    ValueIds suspects;
    for (const NodeId node : span.nodes) {
      for (const ValueId id : graph_.node(node).outputs) {
        if (state_.is_comparable(id, state_.values()) && !is_tried_[id] &&
            !bindings_.contains(id)) {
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
    const ModelSpan span = span_until(graph_, state_.is_data(), end, [&](ValueId id) {
      return counterpart(id) && !counterpart(id).scales;
    });
    ValueIds suspects = suspects_in(span);
    std::erase(suspects, match ? end : kNone);
    if (suspects.empty() || ++search_count_ > kMostSearches) {
      return false;
    }
    ValueId culprit = kNone;
    Counterpart replacement;
    double best = state_.sound_db(span);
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
      culprit = (replacement = state_.twin_of(*id)) ? *id : kNone;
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
    const bool is_at_layer = state_.span_before(id).layer_count > 0 ||
                             std::ranges::any_of(graph_.consumers(id), [&](NodeId each) {
                               return has_weights(graph_.node(each));
                             });
    std::vector<size_t> candidates = state_.candidates_for(id);
    std::erase_if(candidates, [&](size_t position) {
      return end_match && end_match.db >= kAlikeDb && reference()[position].op != node.op->type() &&
             !is_at_layer;
    });
    std::vector<Counterpart> replacements;
    for (const size_t position : candidates) {
      for (const AxisMap& axes :
           axis_maps(reference()[position].values.shape(), state_.values()[id].shape())) {
        if (position != end_match.position && replacements.size() < 2 * kMostCandidates) {
          replacements.push_back({position, axes});
        }
      }
    }
    return replacements;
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
          state_.values()[output] = {};
          state_.unpair(output);
        }
      }
    }
    state_.unpair(id);
    replacement.db = reference().db_of(state_.values()[id], replacement);
    pair(id, std::move(replacement));
    next_ = producer + 1;
  }

  const Graph& graph_;
  Workspace& workspace_;
  PartialAlignment state_;
  std::map<ValueId, size_t> bindings_;  // the counterparts of the inputs and outputs
  std::vector<size_t> depth_;           // the most layers since a paired tensor, by value
  std::vector<bool> is_tried_;
  std::vector<bool> is_pending_;  // by node
  NodeId next_ = 0;
  size_t search_count_ = 0;
};

}  // namespace
}  // namespace pairing

ModelSpan ModelAlignment::span_before(const Graph& model, ValueId end) const {
  return span_until(model, is_data, end,
                    [&](ValueId id) { return static_cast<bool>(counterparts[id]); });
}

ModelAlignment align_models(const Graph& model, const Graph& reference, const Sample& sample,
                            Workspace& workspace, double sound_db) {
  return pairing::ModelAligner(model, reference, sample, workspace, sound_db).run();
}

}  // namespace plumb
