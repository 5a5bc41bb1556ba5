#pragma once

#include <map>

#include "compare/range_statistics.h"
#include "diagnose/integers/sensitivity.h"
#include "diagnose/models/model_pair.h"
#include "quantize/quant_params.h"

namespace plumb {

/// The quantizers of a model that is already quantized: each QuantizeLinear of an activation with
/// its DequantizeLinear nodes, and each layer's weights if a reference has their float original.
///
/// A disabled pair still clamps to its range, since exporters fold ReLU into it. The clamp is
/// widened as far as the reference shows that it may be.
///
/// Where the weights are no plain rounding of the reference's, being tuned, packed or quantized at
/// run time, the quantizer is a whole span, and the reference's version of it disables it.
class StoredQuantizers final : public Quantizers {
 public:
  /// `pair` has the model and its reference, and must outlive this. It may be null.
  StoredQuantizers(Graph graph, const ModelPair* pair);

  /// The span that the quantizer at `position` is, or null.
  const ModelSpan* span_of(size_t position) const { return places_[position].span; }

  const std::vector<Quantizer>& all() const override { return quantizers_; }
  const Graph& graph() const override { return graph_; }
  Graph with_only(const Sites& active) const override { return edited(active, {}); }
  Graph with_edited(size_t position, const QuantizerEdit& edit) const override;
  Suspect describe(size_t position, const RangeStatistics& ranges,
                   Workspace& workspace) const override;

 private:
  struct StoredPlace {
    NodeId node = kNone;  // the QuantizeLinear, or the layer
    QuantParams params;
    Interval clamp;
    Tensor weights;  // the reference's
    size_t axis = 0;
    bool has_one_scale = true;
    const ModelSpan* span = nullptr;
  };

  /// The parameters or weights that replace one quantizer's in an experiment.
  struct Substitute {
    size_t position = kNone;
    QuantParams params;
    Tensor weights;
  };

  void add_pair(NodeId id, const std::map<std::string, Interval>& bounds);
  bool add_weights(NodeId id, const ModelSpan& span);
  void add_span(const ModelSpan& span);
  Graph edited(const Sites& active, const Substitute& substitute) const;

  Graph graph_;
  const ModelPair* pair_;
  std::vector<Quantizer> quantizers_;
  std::vector<StoredPlace> places_;
};

}  // namespace plumb
