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
  /// Also replaces the model's tensor by the reference's, so that its error goes no further.
  void pair(ValueId id, Counterpart match);
  void unpair(ValueId id);

  /// The reference's tensor that is most like `values`. Of equally good ones, a namesake is taken,
  /// or else the first that is free.
  Counterpart closest(const Tensor& values, const std::string& name);

  /// Runs the nodes that follow from `start` on a copy of the values, until `is_done`.
  void look_ahead(ValueId start, TensorValues values, size_t most_layers,
                  const std::function<bool(ValueId, const TensorValues&, size_t layers)>& is_done);

  /// The reference's free tensors that have the size of `id`, and follow from the counterparts of
  /// its span's inputs.
  std::vector<size_t> candidates_for(ValueId id);

  /// The one free tensor that the same operator makes of the same input in the reference or, of
  /// several, the one with the same name. It serves where values cannot tell, because the next
  /// layer is wrong too or the size is.
  Counterpart twin_of(ValueId id);

 private:
  const Graph& graph_;
  OpRunner runner_;
  double sound_db_;
  ModelAlignment found_;
  std::vector<size_t> partner_count_;  // those without scales, by tensor of the reference
};

}  // namespace plumb::pairing
