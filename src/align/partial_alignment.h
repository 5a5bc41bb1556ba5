#pragma once

#include "align/model_alignment.h"

namespace plumb::pairing {

/// From this ratio on, two tensors differ only by the order of their sums.
inline constexpr double kSameDb = 80;
/// From this ratio on, a span that rounds needs no better explanation.
inline constexpr double kClearlySoundDb = 25;
/// Under this, a tensor is not recognized by its values.
inline constexpr double kAlikeDb = 10;
/// A smaller tensor could be that alike by chance.
inline constexpr int64_t kFewestToRecognize = 16;
/// This many of the reference's tensors are tried in the place of one of the model's.
inline constexpr size_t kMostCandidates = 6;

/// The pairs that have been found so far, and the ways to find candidates for another.
class PartialAlignment {
 public:
  /// The model and the workspace must outlive it.
  PartialAlignment(const Graph& model, const Graph& reference, const Sample& sample,
                   Workspace& workspace, double sound_db);

  ModelAlignment finish() && { return std::move(found_); }

  const Graph& graph() const { return graph_; }
  ReferenceRun& reference() { return found_.reference; }
  TensorValues& values() { return found_.values; }
  const std::vector<bool>& is_data() const { return found_.is_data; }
  const Counterpart& counterpart(ValueId id) const { return found_.counterparts[id]; }
  ModelSpan span_before(ValueId id) const { return found_.span_before(graph_, id); }

  /// Whether a tensor of the reference has no partner yet, except ones with scales.
  bool is_free(size_t position) const { return partner_count_[position] == 0; }

  /// Computes the node's results from `values()`. False if it cannot run on them.
  bool run(const Node& node) { return try_node(node, found_.values, runner_); }

  bool is_comparable(ValueId id, const TensorValues& values) const;
  double sound_db(const ModelSpan& span) const;
  void pair(ValueId id, Counterpart match);
  void unpair(ValueId id);

  /// Of equally good ones, a namesake is taken, or else the first that is free.
  Counterpart closest(const Tensor& values, const std::string& name);

  /// Runs the nodes that follow from `start` on a copy of the values, until `is_done`.
  void look_ahead(ValueId start, TensorValues values, size_t most_layers,
                  const std::function<bool(ValueId, const TensorValues&, size_t layers)>& is_done);

  /// The free tensors of its size that follow, in the reference, from what it is computed from.
  std::vector<size_t> candidates_for(ValueId id);

  /// Where the next layer is wrong too, or the size is, only the structure tells: the one free
  /// tensor that the same operator makes of the same input, or that has the same name.
  Counterpart twin_of(ValueId id);

 private:
  const Graph& graph_;
  OpRunner runner_;
  double sound_db_;
  ModelAlignment found_;
  std::vector<size_t> partner_count_;  // those without scales, by tensor of the reference
};

}  // namespace plumb::pairing
