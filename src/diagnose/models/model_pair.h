#pragma once

#include <map>
#include <span>

#include "align/model_alignment.h"
#include "compare/layers.h"
#include "compare/replay.h"

namespace plumb {

/// A model and a reference that was made in another way, aligned on one sample.
class ModelPair {
 public:
  /// Either graph may have any types. The workspace must outlive the pair.
  ModelPair(const Graph& model, const Graph& reference, Workspace& workspace, size_t sample);

  /// In float32, with integer operators written out. Spans refer to it.
  const Graph& model() const { return model_; }
  const Graph& reference() const { return reference_; }
  const ModelAlignment& alignment() const { return alignment_; }
  Workspace& workspace() const { return workspace_; }

  /// Whether the model came with narrow floats.
  bool is_narrow() const { return is_narrow_; }

  /// One for each computed tensor that has a counterpart, in running order.
  const std::vector<ModelSpan>& spans() const { return spans_; }

  const Counterpart& counterpart(const ModelSpan& span) const {
    return alignment_.counterparts[span.end];
  }
  const ReferenceTensor& expected(const ModelSpan& span) const {
    return alignment_.reference[counterpart(span).position];
  }

  /// The ratio that the span reaches if it differs from the reference by rounding alone.
  double sound_db(const ModelSpan& span) const {
    return span.rounds ? std::min(kSoundIntegerDb, sound_db_) : sound_db_;
  }

  /// The node to name for a span: its layer, or else its last node that computes.
  const Node& main_node(const ModelSpan& span) const;

  /// That node's name, or "first to last" if the span is too long for one node to be blamed.
  std::string name_of(const ModelSpan& span) const;

  /// The tensors of a module that the span stands for, up to its counterpart.
  std::span<const ReferenceTensor> module_steps(const ModelSpan& span) const;

  /// The reference's nodes that do the span's work, with those that compute their constants.
  std::vector<NodeId> reference_nodes(const ModelSpan& span) const;

  /// `variant`, which is the model in any types, with the reference's version of these spans.
  Graph grafted(const Graph& variant, std::span<const ModelSpan> spans) const;

  /// A row for each span of `typed`, over all samples, as `backend` runs it.
  std::vector<LayerRow> measure_layers(
      const Graph& typed, std::shared_ptr<const Backend> backend = cpu_backend()) const;

 private:
  class Graft;

  /// The value of the model that a graft takes for one of the reference's, or kNone.
  ValueId partner_for(const ModelSpan& span, ValueId reference_id) const;
  Recording expected_values(const Sample& sample, const Replayer& reference) const;

  Workspace& workspace_;
  bool is_narrow_;
  double sound_db_;
  Graph model_;
  Graph reference_;
  ModelAlignment alignment_;
  std::vector<ModelSpan> spans_;
  std::multimap<size_t, ValueId> partners_;  // by tensor of the reference, in running order
};

/// Whether most of a float32 model's weights were once stored in float16.
bool has_half_weights(const Graph& graph);

}  // namespace plumb
